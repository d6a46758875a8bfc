#include "server/storage/hdf5/read_ahead.hpp"

#include <fcntl.h>

#include "server/storage/hdf5/types.hpp"

namespace millrace::server::hdf5 {
namespace {

// HDF5 1.10 finds a chunk's address by going through all of the dataset's chunks.
constexpr std::uint64_t most_chunks = 4096;
constexpr std::uint64_t least_chunk_bytes = 256U << 10;

void advise(hid_t file, std::uint64_t offset, std::uint64_t bytes) {
  void* descriptor = nullptr;
  if (H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor) >= 0) {
    ::posix_fadvise(*static_cast<int*>(descriptor), static_cast<off_t>(offset), static_cast<off_t>(bytes),
                    POSIX_FADV_WILLNEED);
  }
}

void advise_chunks(const Store& store, const Extent& extent) {
  const StoredVariable& stored = store[extent.variable];
  const Handle dataset(H5Dopen2(store.file().id(), stored.path.c_str(), H5P_DEFAULT), "open", stored.path);
  for (const Block& block : store.blocks(extent)) {
    for_each_chunk(intersection(block.box, whole(stored.extent)), stored.chunks, [&](const Box& chunk) {
      unsigned skipped = 0;
      haddr_t address = HADDR_UNDEF;
      hsize_t bytes = 0;
      if (H5Dget_chunk_info_by_coord(dataset, sizes(chunk.start).data(), &skipped, &address, &bytes) >= 0 &&
          bytes > 0) {
        advise(store.file().id(), address, bytes);
      }
    });
  }
}

}  // namespace

void read_ahead(const Store& store, const Extent& extent) noexcept try {
  if (store.file().access().kind != Access::Kind::reading) {
    return;
  }
  const StoredVariable& stored = store[extent.variable];
  const std::uint64_t element_bytes = size_of(store.schema()[extent.variable].type);
  if (stored.offset != 0) {
    advise(store.file().id(), stored.offset + extent.first * element_bytes, extent.count * element_bytes);
  } else if (!stored.chunks.empty() && chunk_count(stored.extent, stored.chunks) <= most_chunks &&
             proto::element_count(stored.chunks) * element_bytes >= least_chunk_bytes) {
    advise_chunks(store, extent);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the read itself will report it
}

}  // namespace millrace::server::hdf5
