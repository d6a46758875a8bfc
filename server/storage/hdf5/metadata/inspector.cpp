#include "server/storage/hdf5/metadata/inspector.hpp"

#include <fcntl.h>

#include "server/storage/hdf5/file/virtual_file.hpp"
#include "server/storage/hdf5/team/packing.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server::hdf5 {

template <bool packing>
void fields(Archive<packing>& archive, proto::Attribute& attribute) {
  archive(attribute.name, attribute.type, attribute.bytes);
}

template <bool packing>
void fields(Archive<packing>& archive, AttributeOutline& outline) {
  archive(outline.name, outline.type, outline.bytes);
}

template <bool packing>
void fields(Archive<packing>& archive, proto::Group& group) {
  archive(group.name, group.attributes);
}

template <bool packing>
void fields(Archive<packing>& archive, proto::Dimension& dimension) {
  archive(dimension.name, dimension.length, dimension.unlimited);
}

template <bool packing>
void fields(Archive<packing>& archive, proto::Encoding& encoding) {
  archive(encoding.chunks, encoding.compression, encoding.keep_bits);
}

template <bool packing>
void fields(Archive<packing>& archive, proto::Variable& variable) {
  archive(variable.name, variable.type, variable.dimensions, variable.encoding, variable.attributes,
          variable.unsupported, variable.written);
}

template <bool packing>
void fields(Archive<packing>& archive, StoredAttributes& attributes) {
  archive(attributes.outlines, attributes.ordered);
}

template <bool packing>
void fields(Archive<packing>& archive, StoredDimension& stored) {
  archive(stored.scale, stored.number, stored.numbered, stored.length, stored.name);
}

template <bool packing>
void fields(Archive<packing>& archive, StoredVariable& stored) {
  archive(stored.name, stored.path, stored.extent, stored.limit, stored.shape_to_fill, stored.chunks,
          stored.offset, stored.encoding, stored.fill, stored.attributes, stored.attached,
          stored.fills_itself, stored.preallocated, stored.stored_as_in_memory, stored.uses_our_codec);
}

template <bool packing>
void fields(Archive<packing>& archive, Inventory& inventory) {
  archive(inventory.groups, inventory.dimensions, inventory.variables, inventory.catalog.groups,
          inventory.catalog.dimensions, inventory.catalog.variables, inventory.omissions);
}

std::string packed_inventory(int file) {
  Descriptor own(::fcntl(file, F_DUPFD_CLOEXEC, 0));
  check_system(own.number(), "open", "the file");
  const std::uint64_t size = own.size("the file");
  FileBytes bytes(std::move(own), size);
  Journal idle("");
  // After a failure HDF5 may keep the file, and then still calls its driver.
  const std::unique_ptr<VirtualFile, void (*)(VirtualFile*)> driver(new VirtualFile(bytes, nullptr, idle),
                                                                    [](VirtualFile* used) {
                                                                      used->cut_off();
                                                                      if (!used->is_open()) {
                                                                        delete used;
                                                                      }
                                                                    });
  Inventory inventory;
  decoding([&] {
    const Handle id(H5Fopen("inspected", H5F_ACC_RDONLY, driver->access_properties(false)), "open the file");
    inventory = take_inventory(id);
  });
  return pack(inventory);
}

Inventory unpack_inventory(std::string bytes) {
  return unpack<Inventory>(std::move(bytes));
}

}  // namespace millrace::server::hdf5

std::unique_ptr<millrace::server::ForkServer> millrace::server::start_inspector() {
  return std::make_unique<ForkServer>(hdf5::start_library, hdf5::packed_inventory);
}
