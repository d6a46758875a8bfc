#include "server/storage/hdf5/library/zstd_filter.hpp"

#include <cstdint>
#include <exception>
#include <memory>

#include "millrace/types.hpp"
#include "server/codec/zstd.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {
namespace {

// Replaces HDF5's buffer, and returns the bytes now in it, or 0 for a failure.
std::size_t filter(unsigned flags, std::size_t settings, const unsigned* setting, std::size_t bytes,
                   std::size_t* capacity, void** buffer) try {
  const bool expanding = (flags & H5Z_FLAG_REVERSE) != 0;
  const std::span from(static_cast<const std::byte*>(*buffer), bytes);
  const std::size_t room =
      expanding ? codec::Zstd::expanded_size(from).value_or(0) : codec::Zstd::bound(bytes);
  if (room == 0 || (expanding && room > UINT32_MAX)) {
    return 0;
  }
  std::unique_ptr<void, herr_t (*)(void*)> memory(H5allocate_memory(room, false), H5free_memory);
  if (!memory) {
    return 0;
  }
  const std::span to(static_cast<std::byte*>(memory.get()), room);
  codec::Zstd coder;
  std::size_t used = room;
  if (expanding) {
    const bool expanded = coder.expand(from, to);
    if (!expanded) {
      return 0;
    }
  } else {
    const int level = settings > 0 ? static_cast<int>(setting[0]) : zstd().level;
    used = coder.compress(from, to, level);
  }
  H5free_memory(std::exchange(*buffer, memory.release()));
  *capacity = room;
  return used;
} catch (const std::exception&) {
  return 0;
}

}  // namespace

void register_zstd_filter() {
  const H5Z_class2_t zstandard{.version = H5Z_CLASS_T_VERS,
                               .id = zstd_filter,
                               .encoder_present = 1,
                               .decoder_present = 1,
                               .name = "Zstandard",
                               .filter = filter};
  check(H5Zregister(&zstandard), "register the Zstandard filter");
}

}  // namespace millrace::server::hdf5
