#include "proto/model/schema.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "proto/model/rules/skipping.hpp"

namespace millrace::proto {
namespace {

template <class Id>
std::optional<Id> look_up(const std::unordered_map<std::string, Id>& ids, const std::string& name) {
  const auto found = ids.find(name);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

template <class Item, class Id>
void append(std::vector<Item>& items, std::unordered_map<std::string, Id>& ids, Item item) {
  ids.emplace(item.name, static_cast<Id>(items.size()));
  items.push_back(std::move(item));
}

template <class Item, class Id>
void rename_item(std::vector<Item>& items, std::unordered_map<std::string, Id>& ids, Id id,
                 const std::string& name) {
  Item& item = items[index_of(id)];
  if (parent_of(name) != parent_of(item.name)) {
    fail(ErrorCode::invalid, "'", item.name, "' cannot become '", name, "', which is in another group");
  }
  if (ids.contains(name)) {
    fail(ErrorCode::exists, "'", item.name, "' cannot become '", name, "': the name is taken");
  }
  ids.erase(item.name);
  ids.emplace(name, id);
  item.name = name;
}

bool is_within(std::string_view group, std::string_view ancestor) {
  return ancestor.empty() || group == ancestor ||
         (group.starts_with(ancestor) && group[ancestor.size()] == '/');
}

void check_attribute(Format format, const Attribute& attribute) {
  check_name(attribute.name);
  check_attribute_fits(format, attribute);
}

// Converts one element. Returns nothing unless the value is unchanged, or only rounded to a floating-point
// type.
std::optional<std::string> converted(Type from, const std::string& bytes, Type to) {
  std::string result = default_fill(to);
  std::string restored = bytes;
  const auto convert_one = [](Type source_type, const std::string& source, Type target_type,
                              std::string& target) {
    return convert(source_type, reinterpret_cast<const std::byte*>(source.data()), target_type,
                   reinterpret_cast<std::byte*>(target.data()), 1, default_fill(target_type)) == 0;
  };
  const bool in_range = convert_one(from, bytes, to, result);
  if (!in_range) {
    return std::nullopt;
  }
  if (is_real(to)) {
    return result;
  }
  const bool converts_back = convert_one(to, result, from, restored);
  return converts_back && restored == bytes ? std::optional(result) : std::nullopt;
}

void check_supported(const Variable& variable) {
  if (!variable.unsupported.empty()) {
    fail(ErrorCode::unsupported, "variable '", variable.name,
         "' has a type that Millrace does not support: ", variable.unsupported);
  }
}

void check_decomposable(const Variable& variable) {
  check_supported(variable);
  if (variable.type == Type::string) {
    fail(ErrorCode::unsupported, "variable '", variable.name, "' holds strings, which go by put and get");
  }
}

}  // namespace

const Attribute* find_attribute(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string fill_value(const Variable& variable) {
  const Attribute* fill = find_attribute(variable.attributes, fill_attribute);
  if (fill == nullptr || !convertible(fill->type, variable.type) ||
      count_elements(fill->type, fill->bytes) != 1) {
    return default_fill(variable.type);
  }
  if (fill->type == variable.type) {
    return fill->bytes;
  }
  return converted(fill->type, fill->bytes, variable.type).value_or(default_fill(variable.type));
}

Schema::Schema(Format format) : Schema(format, {Group{}}, {}, {}) {}

Schema::Schema(Format format, std::vector<Group> groups, std::vector<Dimension> dimensions,
               std::vector<Variable> variables)
    : format_(format) {
  for (Group& group : groups) {
    append(groups_, group_ids_, std::move(group));
    index_attributes(static_cast<GroupId>(groups_.size() - 1), 0);
  }
  for (Dimension& dimension : dimensions) {
    append(dimensions_, dimension_ids_, std::move(dimension));
  }
  for (Variable& variable : variables) {
    append(variables_, variable_ids_, std::move(variable));
    index_attributes(static_cast<VariableId>(variables_.size() - 1), 0);
  }
}

void Schema::apply(const Definition& definition) {
  std::visit([this](const auto& change) { add(change); }, definition);
  ++revision_;
}

void Schema::check_new_name(const std::string& name, std::size_t defined) const {
  if (name.find('/') != std::string::npos && format_ != Format::netcdf4) {
    fail(ErrorCode::unsupported, "the '/' in '", name, "' means a group, and groups need netcdf4");
  }
  check_name(leaf_of(name));
  if (name.starts_with('/') || !find_group(std::string(parent_of(name)))) {
    fail(ErrorCode::not_found, "there is no group '", parent_of(name), "' for '", name, "'");
  }
  if (find_group(name)) {
    fail(ErrorCode::exists, "there is already a group '", name, "'");
  }
  if (std::ranges::count((*this)[*find_group(std::string(parent_of(name)))].other_members, name) > 0) {
    fail(ErrorCode::exists, "there is already a type or a link '", name, "'");
  }
  if (defined >= limits::new_definitions) {
    fail(ErrorCode::invalid, "'", name, "' is beyond the limit of ", limits::new_definitions,
         " of its kind in a file");
  }
}

void Schema::add(const AddGroup& group) {
  if (format_ != Format::netcdf4) {
    fail(ErrorCode::unsupported, "group '", group.name, "' needs netcdf4; this file is ", name_of(format_));
  }
  check_new_name(group.name, groups_.size());
  if (find_variable(group.name) || find_dimension(group.name)) {
    fail(ErrorCode::exists, "there is already a variable or a dimension '", group.name, "'");
  }
  append(groups_, group_ids_, Group{.name = group.name});
}

void Schema::add(const Dimension& dimension) {
  check_new_name(dimension.name, dimensions_.size());
  if (find_dimension(dimension.name)) {
    fail(ErrorCode::exists, "there is already a dimension '", dimension.name, "'");
  }
  check_dimension_fits(*this, dimension);
  append(dimensions_, dimension_ids_,
         Dimension{.name = dimension.name,
                   .length = dimension.unlimited ? 0 : dimension.length,
                   .unlimited = dimension.unlimited});
}

void Schema::add(const Variable& variable) {
  check_new_name(variable.name, variables_.size());
  if (find_variable(variable.name)) {
    fail(ErrorCode::exists, "there is already a variable '", variable.name, "'");
  }
  for (const DimensionId id : variable.dimensions) {
    if (!is_within(parent_of(variable.name), parent_of((*this)[id].name))) {
      fail(ErrorCode::invalid, "variable '", variable.name, "' cannot use dimension '", (*this)[id].name,
           "', which is not in its group or one above");
    }
  }
  check_variable_fits(*this, variable);
  for (const Attribute& attribute : variable.attributes) {
    check_attribute(format_, attribute);
  }
  append(variables_, variable_ids_,
         Variable{.name = variable.name,
                  .type = variable.type,
                  .dimensions = variable.dimensions,
                  .encoding = variable.encoding,
                  .attributes = variable.attributes});
  index_attributes(static_cast<VariableId>(variables_.size() - 1), 0);
}

void Schema::check_fill_unfrozen(const Owner& owner, std::string_view attribute) const {
  const auto* id = std::get_if<VariableId>(&owner);
  if (id != nullptr && attribute == fill_attribute && (*this)[*id].written) {
    fail(ErrorCode::invalid, "the _FillValue of variable '", (*this)[*id].name,
         "' cannot change after its first write");
  }
}

std::vector<Attribute>& Schema::revise(const Owner& owner) {
  const auto revised = [](auto& item) -> std::vector<Attribute>& {
    ++item.revision;
    return item.attributes;
  };
  if (const auto* id = std::get_if<VariableId>(&owner)) {
    return revised(variables_[index_of(*id)]);
  }
  return revised(groups_[index_of(std::get<GroupId>(owner))]);
}

// Adds the attributes from `first` on to the owner's index of names. An owner with few attributes has no
// index.
void Schema::index_attributes(const Owner& owner, std::size_t first) {
  constexpr std::size_t most_unindexed = 64;
  const std::vector<Attribute>& all = attributes(owner);
  if (all.size() <= most_unindexed && !attribute_places_.contains(owner)) {
    return;
  }
  auto& places = attribute_places_[owner];
  for (std::size_t place = places.empty() ? 0 : first; place < all.size(); ++place) {
    places[all[place].name] = place;
  }
}

const Attribute* Schema::attribute(const Owner& owner, const std::string& name) const {
  const std::vector<Attribute>& all = attributes(owner);
  std::size_t end = all.size();
  if (const auto places = attribute_places_.find(owner); places != attribute_places_.end()) {
    const auto place = places->second.find(name);
    end = place == places->second.end() ? 0 : std::min(end, place->second + 1);
  }
  for (std::size_t place = end; place-- > 0;) {
    if (all[place].name == name) {
      return &all[place];
    }
  }
  return nullptr;
}

void Schema::add(const SetAttribute& change) {
  check_attribute(format_, change.attribute);
  const Attribute* present = attribute(change.owner, change.attribute.name);
  if (present != nullptr && *present == change.attribute) {
    return;
  }
  check_fill_unfrozen(change.owner, change.attribute.name);
  if (present == nullptr && attributes(change.owner).size() >= limits::attributes) {
    fail(ErrorCode::invalid, "attribute '", change.attribute.name, "' is beyond the limit of ",
         limits::attributes);
  }
  std::vector<Attribute>& all = revise(change.owner);
  Attribute& set =
      present != nullptr ? all[static_cast<std::size_t>(present - all.data())] : all.emplace_back();
  set = change.attribute;
  set.revision = revision_ + 1;
  index_attributes(change.owner, all.size() - 1);
}

void Schema::add(const RemoveAttribute& change) {
  const Attribute* present = attribute(change.owner, change.name);
  if (present == nullptr) {
    fail(ErrorCode::not_found, "there is no attribute '", change.name, "'");
  }
  check_fill_unfrozen(change.owner, change.name);
  std::vector<Attribute>& all = revise(change.owner);
  all.erase(all.begin() + (present - all.data()));
  if (const auto places = attribute_places_.find(change.owner); places != attribute_places_.end()) {
    places->second.erase(change.name);
  }
}

void Schema::add(const SetEncoding& change) {
  const Variable& variable = (*this)[change.variable];
  if (variable.written) {
    fail(ErrorCode::invalid, "the chunks and compression of variable '", variable.name,
         "' cannot change after its first write");
  }
  check_encoding_fits(*this, variable, change.encoding);
  revise(change.variable);
  variables_[index_of(change.variable)].encoding = change.encoding;
}

void Schema::check_renaming(const std::string& new_name) const {
  check_new_name(new_name, 0);
  for (const Group& group : groups_) {
    if (!group.obstacle_to_renaming.empty()) {
      fail(ErrorCode::unsupported, "nothing can be renamed in this file, because ",
           group.obstacle_to_renaming);
    }
  }
}

void Schema::add(const RenameDimension& change) {
  item_at(dimensions_, change.dimension, "dimension");
  check_renaming(change.name);
  rename_item(dimensions_, dimension_ids_, change.dimension, change.name);
}

void Schema::add(const RenameVariable& change) {
  item_at(variables_, change.variable, "variable");
  check_renaming(change.name);
  rename_item(variables_, variable_ids_, change.variable, change.name);
}

void Schema::check_decomposed(VariableId id, std::optional<std::uint64_t> record, const Shape& shape) const {
  const Variable& variable = (*this)[id];
  check_decomposable(variable);
  if (has_records(id) != record.has_value()) {
    fail(ErrorCode::invalid, "variable '", variable.name,
         record ? "' has no record dimension, but a record number was given"
                : "' has records, and needs a record number");
  }
  if (record && *record >= limits::records) {
    fail(ErrorCode::bounds, "record ", *record, " of variable '", variable.name, "' is beyond the limit of ",
         limits::records);
  }
  checked_product(checked_product(element_count(shape), size_of(variable.type)), record.value_or(0) + 1);
  const std::size_t skipped = record ? 1 : 0;
  const auto length_of = [this](DimensionId dimension) { return (*this)[dimension].length; };
  if (std::ranges::equal(std::span(variable.dimensions).subspan(skipped), shape, {}, length_of)) {
    return;
  }
  Shape expected = record_shape(id);
  for (std::size_t d = 0; d < expected.size() && shape.size() == expected.size(); ++d) {
    if ((*this)[variable.dimensions[d + skipped]].unlimited) {
      expected[d] = std::max(expected[d], shape[d]);
    }
  }
  if (!same_order(expected, shape)) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' is ", describe(record_shape(id)),
         record ? " in each record" : "", ", but the decomposition is ", describe(shape));
  }
}

void Schema::check_read(VariableId id, std::optional<std::uint64_t> record, const Shape& shape) const {
  check_decomposed(id, record, shape);
  const Variable& variable = (*this)[id];
  if (element_count(shape) != element_count(record_shape(id))) {
    fail(ErrorCode::bounds, "variable '", variable.name, "' is ", describe(record_shape(id)),
         " so far, but the decomposition is ", describe(shape));
  }
  if (record && *record >= (*this)[variable.dimensions.front()].length) {
    fail(ErrorCode::bounds, "record ", *record, " is past the end of variable '", variable.name,
         "', which has ", (*this)[variable.dimensions.front()].length);
  }
}

void Schema::check_region(VariableId id, const Slab& slab, const Shape& shape, bool may_grow) const {
  check_decomposable((*this)[id]);
  check_slab(id, slab, may_grow);
  if (!same_order(slab.count, shape)) {
    fail(ErrorCode::invalid, "the region of variable '", (*this)[id].name, "' is ", describe(slab.count),
         ", but the decomposition is ", describe(shape));
  }
}

void Schema::check_slab(VariableId id, const Slab& slab, bool may_grow) const {
  const Variable& variable = (*this)[id];
  check_supported(variable);
  const std::size_t rank = variable.dimensions.size();
  if (slab.start.size() != rank || slab.count.size() != rank || slab.stride.size() != rank) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' has ", rank,
         " dimensions, and start, count and stride need one entry for each");
  }
  for (std::size_t d = 0; d < rank; ++d) {
    const Dimension& dimension = (*this)[variable.dimensions[d]];
    if (slab.stride[d] == 0) {
      fail(ErrorCode::invalid, "the stride along '", dimension.name, "' of variable '", variable.name,
           "' is 0");
    }
    const std::uint64_t length = dimension.unlimited && may_grow ? limits::records : dimension.length;
    if (slab.start[d] > length || slab.count[d] > divide_up(length - slab.start[d], slab.stride[d])) {
      fail(ErrorCode::bounds, "start ", slab.start[d], " and count ", slab.count[d],
           slab.stride[d] == 1 ? "" : concat(", with stride ", slab.stride[d], ","),
           " pass the end of dimension '", dimension.name, "' (", length, ") in variable '", variable.name,
           "'");
    }
  }
  checked_product(element_count(slab.count), size_of(variable.type));
}

void Schema::note_write(VariableId id, std::optional<std::uint64_t> record, const Shape& shape) {
  check_decomposed(id, record, shape);
  Variable& variable = variables_[index_of(id)];
  if (record && *record > (*this)[variable.dimensions.front()].length) {
    const std::size_t rank = variable.dimensions.size();
    Slab slab{.start = Shape(rank, 0), .count = Shape(rank, 1), .stride = Shape(rank, 1)};
    slab.start.front() = *record;
    if (shape.size() + 1 == rank && has_inner_unlimited(id) && element_count(shape) > 0) {
      std::ranges::copy(shape, slab.count.begin() + 1);
    }
    check_skip(*this, id, slab);
  }
  variable.written = true;
  const std::size_t skipped = record ? 1 : 0;
  if (record) {
    lengthen(variable.dimensions.front(), *record + 1);
  }
  for (std::size_t d = 0; d < shape.size() && shape.size() + skipped == variable.dimensions.size(); ++d) {
    lengthen(variable.dimensions[d + skipped], shape[d]);
  }
}

void Schema::note_put(VariableId id, const Slab& slab) {
  check_slab(id, slab, true);
  if (element_count(slab.count) == 0) {
    return;
  }
  check_skip(*this, id, slab);
  Variable& variable = variables_[index_of(id)];
  variable.written = true;
  for (std::size_t d = 0; d < slab.start.size(); ++d) {
    lengthen(variable.dimensions[d], slab.start[d] + (slab.count[d] - 1) * slab.stride[d] + 1);
  }
}

void Schema::lengthen(DimensionId id, std::uint64_t length) {
  if ((*this)[id].unlimited && length > (*this)[id].length) {
    dimensions_[index_of(id)].length = length;
  }
}

void Schema::fail_unknown(std::string_view kind, std::uint64_t number) {
  fail(ErrorCode::not_found, "there is no ", kind, " number ", number);
}

const std::vector<Attribute>& Schema::attributes(const Owner& owner) const {
  return *std::visit([this](auto id) { return &(*this)[id].attributes; }, owner);
}

std::optional<GroupId> Schema::find_group(const std::string& name) const {
  return look_up(group_ids_, name);
}
std::optional<DimensionId> Schema::find_dimension(const std::string& name) const {
  return look_up(dimension_ids_, name);
}
std::optional<VariableId> Schema::find_variable(const std::string& name) const {
  return look_up(variable_ids_, name);
}

bool Schema::has_inner_unlimited(VariableId id) const {
  const auto& dimensions = (*this)[id].dimensions;
  return dimensions.size() > 1 && std::any_of(dimensions.begin() + 1, dimensions.end(),
                                              [this](DimensionId d) { return (*this)[d].unlimited; });
}

Shape Schema::shape(VariableId id) const {
  Shape lengths;
  lengths.reserve((*this)[id].dimensions.size());
  for (const DimensionId dimension : (*this)[id].dimensions) {
    lengths.push_back((*this)[dimension].length);
  }
  return lengths;
}

Shape Schema::record_shape(VariableId id) const {
  Shape lengths = shape(id);
  if (has_records(id)) {
    lengths.erase(lengths.begin());
  }
  return lengths;
}

}  // namespace millrace::proto
