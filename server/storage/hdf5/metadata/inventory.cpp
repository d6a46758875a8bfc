#include "server/storage/hdf5/metadata/inventory.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/names.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/metadata/inspection.hpp"
#include "server/storage/hdf5/metadata/scales.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr int anonymous = -1;
constexpr int deepest_group = 256;

bool leads_within_file(hid_t group, const char* name) {
  const hid_t access = H5Pcreate(H5P_LINK_ACCESS);
  const H5L_elink_traverse_t refuse = [](auto...) { return -1; };
  const bool refuses_external = H5Pset_elink_cb(access, refuse, nullptr) >= 0;
  const bool found = refuses_external && H5Oexists_by_name(group, name, access) > 0;
  H5Pclose(access);
  return found;
}

struct Links {
  std::vector<std::string> followed;
  std::vector<std::string> left_out;  // external links, and soft links that lead to those or nowhere
  std::optional<std::string> soft;    // one of the followed links
};

herr_t collect_link(hid_t group, const char* name, const H5L_info_t* info, void* found) {
  const bool followed =
      info->type == H5L_TYPE_HARD || (info->type == H5L_TYPE_SOFT && leads_within_file(group, name));
  Links& links = *static_cast<Links*>(found);
  (followed ? links.followed : links.left_out).emplace_back(name);
  if (followed && info->type == H5L_TYPE_SOFT) {
    links.soft = name;
  }
  return 0;
}

Links links_of(hid_t group, hid_t properties, const std::string& path) {
  unsigned order = 0;
  check(H5Pget_link_creation_order(properties, &order), "inspect group", path);
  Links names;
  check(H5Literate(group, (order & H5P_CRT_ORDER_TRACKED) != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME,
                   H5_ITER_INC, nullptr, collect_link, &names),
        "list group", path);
  return names;
}

std::string member_name(const std::string& group, const std::string& link) {
  return group.empty() ? link : proto::concat(group, "/", link);
}

bool attribute_starts_with(const Attributes& attributes, const char* name, std::string_view text) {
  const auto attribute = attributes.read(name);
  return attribute && attribute->bytes.starts_with(text);
}

std::vector<int> integers(const Attributes& attributes, const char* name) {
  const auto attribute = attributes.read(name);
  if (!attribute || attribute->type != Type::int32 || attribute->bytes.empty()) {
    return {};
  }
  std::vector<int> values(attribute->bytes.size() / sizeof(int));
  std::memcpy(values.data(), attribute->bytes.data(), attribute->bytes.size());
  return values;
}

class InventoryReader {
 public:
  explicit InventoryReader(hid_t file) : file_(file) {}

  wire::Inventory run() {
    read_group("", 0);
    for (const std::size_t v : children_first_) {
      resolve_dimensions(v);
    }
    std::map<int, proto::DimensionId> ids;
    for (auto& [number, found] : dimensions_) {
      ids[number] = static_cast<proto::DimensionId>(ids.size());
      found.stored.length = found.dimension.length;
      found.stored.name = found.dimension.name;
      numbered_dimensions_.push_back(std::move(found.dimension));
      catalog_.dimensions.push_back(found.stored);
    }
    for (std::size_t v = 0; v < axes_.size(); ++v) {
      for (const int number : axes_[v].numbers) {
        variables_[v].dimensions.push_back(ids.at(number));
      }
      decide_filling(variables_[v], catalog_.variables[v]);
    }
    // Programs that do not know the mark, such as h5py, may have added what the classic model lacks.
    const bool classic_model = Attributes(file_, "/").has(classic_model_attribute) &&
                               proto::fits_classic_model(groups_, numbered_dimensions_, variables_);
    wire::Inventory inventory;
    to_wire(proto::Schema(classic_model ? Format::netcdf4_classic : Format::netcdf4, std::move(groups_),
                          std::move(numbered_dimensions_), std::move(variables_)),
            inventory.mutable_schema());
    to_wire(catalog_, inventory.mutable_catalog());
    wire::to_wire(omissions_, inventory.mutable_omissions());
    return inventory;
  }

 private:
  struct FoundDimension {
    proto::Dimension dimension;
    StoredDimension stored;
  };
  struct Axes {
    std::vector<hobj_ref_t> scales;
    std::vector<int> numbers;
  };

  // Notes that the schema omits a member of the group that is being read.
  void leave_out(const std::string& phrase, const std::string& name) {
    omissions_.push_back(phrase);
    groups_.back().other_members.push_back(name);
  }

  void read_group(const std::string& name, int depth) {
    const std::string path = path_of(name);
    if (depth > deepest_group || variables_.size() > proto::limits::definitions) {
      proto::fail(ErrorCode::bad_file, "group '", name, "' is beyond the limit of ", deepest_group,
                  " levels or of ", proto::limits::definitions, " variables");
    }
    const bool is_new = groups_seen_.insert(reference_to(file_, path)).second;
    if (!is_new) {
      return;  // links may form a cycle
    }
    const Handle group(H5Gopen2(file_, path.c_str(), H5P_DEFAULT), "open group", path);
    const Handle properties(H5Gget_create_plist(group), "inspect group", path);
    groups_.push_back({.name = name,
                       .attributes = inspect_attributes(
                           group, properties, name.empty() ? "the file" : "the group '" + name + "'",
                           catalog_.groups.emplace_back(), omissions_)});
    const Links links = links_of(group, properties, path);
    for (const std::string& link : links.left_out) {
      leave_out("the link '" + member_name(name, link) + "', which leads out of the file",
                member_name(name, link));
    }
    if (links.soft) {
      groups_.back().obstacle_to_renaming =
          "the soft link '" + member_name(name, *links.soft) + "' could lose its target";
    }

    const std::size_t first = axes_.size();
    const std::vector<std::string> children = read_members(name, links.followed);
    const std::size_t end = axes_.size();
    for (const std::string& child : children) {
      read_group(child, depth + 1);
    }
    for (std::size_t v = first; v < end; ++v) {
      children_first_.push_back(v);
    }
  }

  // Reads the datasets among `links`, and returns the names of the groups among them.
  std::vector<std::string> read_members(const std::string& group, const std::vector<std::string>& links) {
    std::vector<std::string> children;
    for (const std::string& link : links) {
      const std::string name = member_name(group, link);
      const std::string path = path_of(name);
      const Handle object(H5Oopen(file_, path.c_str(), H5P_DEFAULT), "open", path);
      if (H5Iget_type(object) == H5I_GROUP) {
        children.push_back(name);
      } else if (H5Iget_type(object) == H5I_DATASET) {
        read_dataset(object, path);
      } else {
        leave_out("the type '" + name + "'", name);
      }
    }
    return children;
  }

  void read_dataset(hid_t dataset, const std::string& path) {
    Inspected found = inspect_dataset(dataset, path);
    const Attributes attributes(dataset);
    const std::size_t rank = found.stored.extent.size();
    Axes axes{.numbers = integers(attributes, dimension_numbers)};
    if (axes.numbers.size() != rank) {
      axes.numbers.assign(rank, anonymous);
    }
    if (rank > 0 && attribute_starts_with(attributes, class_attribute, scale_class)) {
      const bool placeholder = attribute_starts_with(attributes, name_attribute, placeholder_name);
      axes.numbers.front() = add_scale(attributes, found.stored, placeholder);
      if (placeholder) {
        return;
      }
    } else if (rank > 0) {
      DimensionList list = read_dimension_list(attributes, rank);
      axes.scales = std::move(list.last_scales);
      if (list.has_several_on_one_axis) {
        groups_.back().obstacle_to_renaming = "an axis of '" + found.variable.name + "' has several scales";
      }
    }
    found.stored.name = found.variable.name;
    found.stored.attached = !axes.scales.empty();
    std::ranges::move(found.omissions, std::back_inserter(omissions_));
    axes_.push_back(std::move(axes));
    variables_.push_back(std::move(found.variable));
    catalog_.variables.push_back(std::move(found.stored));
  }

  int next_number() const { return dimensions_.empty() ? 0 : dimensions_.rbegin()->first + 1; }

  int add_scale(const Attributes& attributes, const StoredVariable& scale, bool placeholder) {
    const std::vector<int> stated = integers(attributes, dimension_number);
    const bool numbered =
        stated.size() == 1 && stated[0] >= 0 && stated[0] < INT32_MAX / 2 && !dimensions_.contains(stated[0]);
    const int number = numbered ? stated[0] : next_number();
    const bool unlimited = scale.limit[0] == H5S_UNLIMITED;
    dimensions_[number] = {.dimension = {.name = scale.path.substr(1),
                                         .length = unlimited && placeholder ? 0 : scale.extent[0],
                                         .unlimited = unlimited || scale.extent[0] == 0},
                           .stored = {.scale = placeholder ? Scale::placeholder : Scale::coordinate,
                                      .number = number,
                                      .numbered = numbered}};
    scales_.emplace(reference_to(file_, scale.path), number);
    return number;
  }

  // The first dimension of the variable's group that fits and that it does not use yet, or else a new one.
  int anonymous_dimension(std::size_t v, std::size_t axis) {
    const StoredVariable& stored = catalog_.variables[v];
    const std::string_view group = proto::parent_of(variables_[v].name);
    const bool unlimited = stored.limit[axis] == H5S_UNLIMITED || stored.extent[axis] == 0;
    for (const auto& [number, found] : dimensions_) {
      if (found.dimension.length == stored.extent[axis] && found.dimension.unlimited == unlimited &&
          proto::parent_of(found.dimension.name) == group &&
          std::ranges::count(axes_[v].numbers, number) == 0) {
        return number;
      }
    }
    const int number = next_number();
    dimensions_[number] = {
        .dimension = {.name = proto::concat(group, group.empty() ? "" : "/", "phony_dim_", number),
                      .length = stored.extent[axis],
                      .unlimited = unlimited},
        .stored = {.scale = Scale::none, .number = number}};
    return number;
  }

  void resolve_dimensions(std::size_t v) {
    auto& [scales, numbers] = axes_[v];
    for (std::size_t axis = 0; axis < numbers.size(); ++axis) {
      if (const auto scale = scales.empty() ? scales_.end() : scales_.find(scales[axis]);
          scale != scales_.end()) {
        numbers[axis] = scale->second;
      } else if (!dimensions_.contains(numbers[axis])) {
        numbers[axis] = anonymous_dimension(v, axis);
      }
      if (proto::Dimension& dimension = dimensions_.at(numbers[axis]).dimension; dimension.unlimited) {
        dimension.length = std::max(dimension.length, catalog_.variables[v].extent[axis]);
      }
    }
  }

  bool has_inner_unlimited(const proto::Variable& variable) const {
    const auto is_unlimited = [&](proto::DimensionId id) {
      return numbered_dimensions_[index_of(id)].unlimited;
    };
    return variable.dimensions.size() > 1 &&
           std::ranges::any_of(std::span(variable.dimensions).subspan(1), is_unlimited);
  }

  void decide_filling(const proto::Variable& variable, StoredVariable& stored) const {
    const proto::Shape shape = defined_shape(catalog_, variable);
    proto::checked_product(proto::element_count(shape), sizeof(double));
    // A writer that was killed may have left values in the last chunk, past the records that were confirmed.
    if (!stored.chunks.empty() && stored.limit[0] > stored.extent[0] &&
        stored.extent[0] % stored.chunks[0] != 0 && stored.encoding.compression.codec == Codec::none &&
        variable.unsupported.empty() && variable.type != Type::string && !has_inner_unlimited(variable)) {
      stored.fills_itself = false;
    }
    if (!stored.fills_itself && has_inner_unlimited(variable)) {
      // Storage can fill only ranges of elements, and growth along an inner dimension adds no such range.
      stored.shape_to_fill = stored.limit;
      stored.fills_itself = true;
    } else if (!stored.fills_itself && shape != stored.extent) {
      stored.shape_to_fill = shape;
    }
    if (!stored.shape_to_fill.empty()) {
      stored.preallocated = false;
      stored.sparse = false;
    }
  }

  hid_t file_;
  std::vector<proto::Group> groups_;
  std::vector<proto::Dimension> numbered_dimensions_;  // by the schema's id
  std::vector<proto::Variable> variables_;
  Catalog catalog_;
  std::vector<std::string> omissions_;
  std::map<int, FoundDimension> dimensions_;  // by netCDF's number
  std::map<hobj_ref_t, int> scales_;
  std::set<hobj_ref_t> groups_seen_;
  std::vector<Axes> axes_;                   // of each variable
  std::vector<std::size_t> children_first_;  // the order in which netCDF-C names anonymous dimensions
};

}  // namespace

wire::Inventory take_inventory(hid_t file) {
  return InventoryReader(file).run();
}

}  // namespace millrace::server::hdf5
