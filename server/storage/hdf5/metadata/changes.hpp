// Plans the changes that bring a file's definitions up to the schema's. Nothing here touches the file.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"

namespace millrace::server::hdf5 {

// Groups, dimensions and variables are given by their indices.
struct Changes {
  std::vector<StoredDimension> dimensions;  // all of them, as they will be
  std::set<std::size_t> new_scales;

  // The new variables, and those whose fill value or encoding changed before their first write.
  std::map<std::size_t, StoredVariable> created;
  // The new paths of variables that were renamed, or that make way for a dimension of the same name.
  std::map<std::size_t, std::string> moved;

  // Stored variables that cease to be a dimension's scale, or become one, through a new name. One may be in
  // both.
  std::set<std::size_t> former_coordinates;
  std::set<std::size_t> new_coordinates;
  std::vector<std::size_t> revised_variables;  // only their attributes changed
  std::vector<std::size_t> revised_groups;     // includes the new groups
  std::uint64_t bytes = 0;                     // an upper bound on the growth of the file

  bool changes_links() const { return !created.empty() || !new_scales.empty() || !moved.empty(); }
};

Changes plan_changes(const proto::Schema& schema, const Catalog& catalog, std::uint32_t aggregators,
                     Alignment alignment);

void record_changes(Changes changes, const proto::Schema& schema, Catalog& catalog);

// The variable's own attributes, and the one that records BitRound's bits if it is rounded.
std::vector<proto::Attribute> attributes_to_store(const proto::Variable& variable);

}  // namespace millrace::server::hdf5
