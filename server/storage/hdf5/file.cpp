#include "server/storage/hdf5/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <vector>

#include "proto/errors.hpp"
#include "server/storage/descriptor.hpp"
#include "server/storage/hdf5/deferral.hpp"
#include "server/storage/hdf5/definitions.hpp"

namespace millrace::server::hdf5 {
namespace {

using Kind = Access::Kind;

constexpr std::uint64_t spare_bytes = 32U << 10;  // HDF5 allocates its small things in blocks

}  // namespace

File::File(Library& library, BackendOptions options, bool exists)
    : library_(library),
      options_(std::move(options)),
      reservation_(library.team, options_.name),
      exists_(exists) {}

File::~File() {
  if (access_.kind == Kind::shared) {
    give_up();
  }
  close_datasets();
  library_.readers.erase(this);
  if (is_open_here()) {
    H5Fclose(id_);
  }
}

void File::give_up() {
  library_.datasets.forget(this);
  id_ = H5I_INVALID_HID;
  access_ = {};
}

std::optional<Error> File::attempt(const std::function<void()>& work) {
  std::optional<Error> mine;
  std::uint64_t size = 0;
  const Deferral deferral(options_.verify);
  try {
    work();
    if (is_open_here() && options_.writable) {
      // Without a buffer this gives the allocated size, which H5Fget_filesize cannot after a parallel write.
      size = static_cast<std::uint64_t>(check(H5Fget_file_image(id_, nullptr, 0), "measure the file"));
    }
  } catch (const Error& error) {
    mine = proto::within("'" + options_.name + "'", error);
  } catch (const std::exception& error) {
    mine.emplace(ErrorCode::storage, proto::concat("'", options_.name, "': ", proto::reason_of(error)));
  }
  if (deferral.failed() && !mine) {
    mine.emplace(ErrorCode::storage,
                 proto::concat("cannot write '", options_.name, "': ", deferral.reason()));
  }
  std::array<std::uint64_t, 2> outcome{mine ? 1U : 0U, size};
  team().maximum(outcome);
  size_ = outcome[1] != 0 ? outcome[1] : size_;
  return outcome[0] != 0 ? team().agree(mine) : std::nullopt;
}

void File::look(const std::function<void()>& work) {
  if (const auto failure = attempt(work)) {
    throw Error(*failure);
  }
}

void File::change(const std::function<void()>& work) {
  if (!failure_) {
    failure_ = attempt(work);
  }
  if (!failure_) {
    return;
  }
  if (access_.kind == Kind::shared) {
    library_.wedged = true;  // closing the file would hang
    give_up();
  }
  throw Error(*failure_);
}

void File::reserve(std::uint64_t bytes) {
  reservation_.claim(options_.path, size_, proto::checked_sum(size_ + spare_bytes, bytes));
}

void File::open_here(const Access& access, const Descriptor& file) {
  const bool reading = access.kind == Kind::reading;

  // ROMIO takes what precedes a colon for the name of a file system.
  const bool misread = access.kind == Kind::shared && options_.path.native().find(':') != std::string::npos;
  const std::string path = misread ? proto::concat("/proc/self/fd/", file.number()) : options_.path.native();
  const Handle properties = access_properties(access, options_, team().comm());
  id_ = check(exists_ ? H5Fopen(path.c_str(), reading ? H5F_ACC_RDONLY : H5F_ACC_RDWR, properties)
                      : H5Fcreate(path.c_str(), H5F_ACC_TRUNC, group_properties(H5P_FILE_CREATE), properties),
              exists_ ? "open the file" : "create the file");
}

// Within a process, HDF5 gives all who open a file one cache and one mode. Readers open it again when they
// next need it.
void File::close_readers() {
  for (File* reader : std::vector(library_.readers.begin(), library_.readers.end())) {
    if (options_.writable && reader != this && reader->options_.path == options_.path) {
      reader->close();
    }
  }
}

// A reader that was closed for a writer's sake must not take another file for its own.
void File::check_same_file(const Descriptor& file) {
  struct stat status {};
  check_system(::fstat(file.number(), &status), "open", options_.name);
  if (inode_.value_or(status.st_ino) != status.st_ino) {
    proto::fail(ErrorCode::storage, "'", options_.name, "' was replaced by another file while it was open");
  }
  inode_ = status.st_ino;
}

void File::enter(const Access& access) {
  if (failure_) {
    throw Error(*failure_);
  }
  if (access == access_) {
    return;
  }
  close();
  close_readers();
  if (!exists_) {
    reserve(0);
    reservation_.trim(options_.path);  // creating truncates, which would drop the claim unnoticed
  }
  // One aggregator that cannot reach the file must not leave the others in a collective.
  Descriptor file;
  team().together([&] {
    file = Descriptor(options_.path, access.kind == Kind::reading ? O_RDONLY : O_RDWR, "open", options_.name);
    check_same_file(file);
  });
  const auto failure = attempt([&] {
    if (access.kind == Kind::reading) {
      decoding([&] { open_here(access, file); });
    } else if (access.kind != Kind::single || access.owner == team().rank()) {
      open_here(access, file);
    }
  });
  if (failure) {
    if (is_open_here() && access.kind == Kind::reading) {
      H5Fclose(id_);
    }
    give_up();
    throw Error(*failure);
  }
  access_ = access;
  exists_ = true;
  if (access.kind == Kind::reading) {
    library_.readers.insert(this);
  }
}

void File::flush() {
  change([&] {
    if (is_open_here()) {
      check(H5Fflush(id_, H5F_SCOPE_LOCAL), "flush the file");
    }
  });
  reservation_.trim(options_.path);
}

void File::close() {
  if (access_.kind == Kind::closed) {
    return;
  }
  close_readers();
  close_datasets();
  const hid_t id = std::exchange(id_, H5I_INVALID_HID);
  if (std::exchange(access_, {}).kind == Kind::reading) {
    library_.readers.erase(this);
    H5Fclose(id);  // nothing can be lost
    return;
  }
  const auto failure = attempt([&] {
    if (id >= 0) {
      check(H5Fclose(id), "close the file");
    }
  });
  if (failure) {
    library_.wedged = true;  // HDF5 keeps a half-closed file, and crashes on it at exit
    failure_ = failure_.value_or(*failure);
    throw Error(*failure_);
  }
  reservation_.trim(options_.path);
}

}  // namespace millrace::server::hdf5
