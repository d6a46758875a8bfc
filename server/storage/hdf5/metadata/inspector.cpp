#include "server/storage/hdf5/metadata/inventory.hpp"
#include "server/storage/hdf5/team/packing.hpp"

namespace millrace::server::hdf5 {

template <bool packing>
void fields(Archive<packing>& archive, proto::Attribute& attribute) {
  auto& [name, type, bytes] = attribute;
  archive(name, type, bytes);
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
  archive(attributes.values, attributes.ordered);
}

template <bool packing>
void fields(Archive<packing>& archive, StoredVariable& stored) {
  archive(stored.path, stored.extent, stored.limit, stored.shape_to_fill, stored.chunks, stored.offset,
          stored.encoding, stored.fill, stored.attributes, stored.attached, stored.fills_itself,
          stored.preallocated, stored.stored_as_in_memory, stored.uses_our_codec);
}

template <bool packing>
void fields(Archive<packing>& archive, Inventory& inventory) {
  archive(inventory.groups, inventory.dimensions, inventory.variables, inventory.catalog.groups,
          inventory.catalog.dimensions, inventory.catalog.variables);
}

void share(const Team& team, Inventory& inventory) {
  if (team.size() == 1) {
    return;
  }
  std::string bytes = team.rank() == 0 ? pack(inventory) : std::string();
  team.broadcast(bytes);
  if (team.rank() != 0) {
    inventory = unpack<Inventory>(std::move(bytes));
  }
}

}  // namespace millrace::server::hdf5
