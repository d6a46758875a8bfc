#include "server/storage/hdf5/metadata/inspector.hpp"

#include <fcntl.h>

#include "server/storage/hdf5/file/crash_safe_io.hpp"

namespace millrace::server::hdf5 {

std::string packed_inventory(int file) {
  Descriptor own(::fcntl(file, F_DUPFD_CLOEXEC, 0));
  check_system(own.number(), "open", "the file");
  const std::uint64_t size = own.size("the file");
  FileBytes bytes(std::move(own), size);
  Journal idle("");
  // After a failure HDF5 may keep the file open and go on calling its driver, which must then not be deleted.
  const std::unique_ptr<CrashSafeIo, void (*)(CrashSafeIo*)> driver(new CrashSafeIo(bytes, nullptr, idle),
                                                                    [](CrashSafeIo* used) {
                                                                      used->cut_off();
                                                                      if (!used->is_open()) {
                                                                        delete used;
                                                                      }
                                                                    });
  wire::Inventory inventory;
  decoding([&] {
    const Handle id(H5Fopen("inspected", H5F_ACC_RDONLY, driver->access_properties(false)), "open the file");
    inventory = take_inventory(id);
  });
  return proto::encode(inventory, "the file's definitions and attributes");
}

}  // namespace millrace::server::hdf5
