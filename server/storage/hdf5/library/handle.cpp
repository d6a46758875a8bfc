#include "server/storage/hdf5/library/handle.hpp"

#include <charconv>
#include <string>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/library/zstd_filter.hpp"

namespace millrace::server::hdf5 {
namespace {

// Entries about plugins are skipped. For a missing filter the deepest entry is the failed search for a
// plugin, which says less than the entry above it.
herr_t keep_deepest(unsigned /*depth*/, const H5E_error2_t* entry, void* reason) {
  if (entry->desc != nullptr && entry->maj_num != H5E_PLUGIN) {
    *static_cast<std::string*>(reason) = entry->desc;
  }
  return 0;
}

// HDF5 describes a failed system call with a date, addresses and errno. Only errno is of use.
int errno_in(const std::string& reason) {
  constexpr std::string_view marker = "errno = ";
  const std::size_t at = reason.find(marker);
  int number = 0;
  if (at != std::string::npos) {
    std::from_chars(reason.data() + at + marker.size(), reason.data() + reason.size(), number);
  }
  return number;
}

class SystemFailure : public Error {
 public:
  explicit SystemFailure(const std::string& message) : Error(ErrorCode::storage, message) {}
};

}  // namespace

void start_library() {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  register_zstd_filter();
}

void fail_call(std::string_view action, std::string_view name) {
  std::string reason = "HDF5 gives no reason";
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep_deepest, &reason);
  H5Eclear2(H5E_DEFAULT);
  const std::string prefix =
      proto::concat("cannot ", action, name.empty() ? "" : proto::concat(" '", name, "'"), ": ");
  if (const int number = errno_in(reason); number != 0) {
    throw SystemFailure(prefix + proto::system_reason(number));
  }
  proto::fail(ErrorCode::storage, prefix, reason);
}

// A real failure has an entry from a layer below datasets on the error stack.
bool failed_for_absence() {
  bool absent = true;
  const H5E_walk2_t look = [](unsigned /*depth*/, const H5E_error2_t* entry, void* result) {
    if (entry->maj_num == H5E_IO || entry->maj_num == H5E_CACHE || entry->maj_num == H5E_RESOURCE) {
      *static_cast<bool*>(result) = false;
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, look, &absent);
  return absent;
}

void decoding(const std::function<void()>& work) {
  constexpr std::string_view suffix = "; the file is truncated or damaged";
  try {
    work();
  } catch (const SystemFailure&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::storage && error.code() != ErrorCode::invalid) {
      throw;
    }
    proto::fail(ErrorCode::bad_file, error.what(), suffix);
  } catch (const std::exception& error) {  // from a size that makes no sense
    proto::fail(ErrorCode::bad_file, proto::reason_of(error), suffix);
  }
}

Handle property_list(hid_t kind) {
  return {H5Pcreate(kind), "make a property list"};
}

void check_setting(herr_t result) {
  check(result, "fill in a property list");
}

}  // namespace millrace::server::hdf5
