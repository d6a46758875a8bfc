// A file's metadata. Clients and aggregators keep it by applying the same definitions with the same checks.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "millrace/types.hpp"
#include "proto/base/ids.hpp"
#include "proto/model/shape.hpp"

namespace millrace::proto {

// Names of groups, dimensions and variables are paths from the root group: "T", "forecast/T".

struct Attribute {
  std::string name;
  Type type = Type::text;
  std::string bytes;           // native order; strings as join_strings() leaves them
  std::uint64_t revision = 0;  // changes whenever the attribute gets a new value

  bool operator==(const Attribute& other) const {
    return name == other.name && type == other.type && bytes == other.bytes;
  }
};

struct Group {
  std::string name;  // empty for the root
  std::vector<Attribute> attributes;
  std::uint64_t revision = 0;  // rises with each change to the attributes

  // In another program's file: the paths of members that the schema leaves out, such as types, and the reason
  // why nothing in the file can be renamed, if this group has one.
  std::vector<std::string> other_members;
  std::string obstacle_to_renaming;
};

struct Dimension {
  std::string name;
  std::uint64_t length = 0;  // so far, if unlimited
  bool unlimited = false;
};

struct Encoding {
  Shape chunks;  // one for each dimension, or none; the server chooses a length that is 0
  Compression compression;
  int keep_bits = 0;  // mantissa bits that BitRound keeps; 0 keeps all

  bool operator==(const Encoding&) const = default;
};

struct Variable {
  std::string name;
  Type type = Type::float64;
  std::vector<DimensionId> dimensions;
  Encoding encoding;
  std::vector<Attribute> attributes;
  // The kind of user-defined type ("compound") that Millrace cannot read or write, if the variable has one.
  std::string unsupported;
  bool written = false;        // once true, the fill value and the encoding cannot change
  std::uint64_t revision = 0;  // rises with each change to the attributes or the encoding
};

using Owner = std::variant<GroupId, VariableId>;

struct AddGroup {
  std::string name;
};
struct SetAttribute {
  Owner owner;
  Attribute attribute;
};
struct RemoveAttribute {
  Owner owner;
  std::string name;
};
struct SetEncoding {
  VariableId variable{};
  Encoding encoding;
};

// The new name is in the same group as the old one.
struct RenameDimension {
  DimensionId dimension{};
  std::string name;
};
struct RenameVariable {
  VariableId variable{};
  std::string name;
};

// One change to a schema. A Dimension or a Variable stands for adding it, and its group must exist.
using Definition = std::variant<AddGroup, Dimension, Variable, SetAttribute, RemoveAttribute, SetEncoding,
                                RenameDimension, RenameVariable>;

constexpr std::string_view fill_attribute = "_FillValue";

const Attribute* find_attribute(const std::vector<Attribute>& attributes, std::string_view name);

// The bytes of the variable's _FillValue, or of netCDF's default. Another program may have given the
// attribute another type. It then counts if it is one number that the variable can hold.
std::string fill_value(const Variable& variable);

class Schema {
 public:
  explicit Schema(Format format);

  // The schema of an existing file, which is not checked. The first group is the root, and parents precede
  // their children.
  Schema(Format format, std::vector<Group> groups, std::vector<Dimension> dimensions,
         std::vector<Variable> variables);

  // Throws, and changes nothing, if the definition is wrong or the format cannot hold it.
  void apply(const Definition& definition);

  // Notes one record of a decomposed write: checks it, lengthens unlimited dimensions and marks the variable
  // as written. `shape` is the decomposition's.
  void note_write(VariableId id, std::optional<std::uint64_t> record, const Shape& shape);
  void note_put(VariableId id, const Slab& slab);
  void lengthen(DimensionId id, std::uint64_t length);

  // These throw if the variable does not hold what is asked for.
  void check_decomposed(VariableId id, std::optional<std::uint64_t> record, const Shape& shape) const;
  void check_read(VariableId id, std::optional<std::uint64_t> record, const Shape& shape) const;
  void check_region(VariableId id, const Slab& slab, const Shape& shape, bool may_grow) const;
  void check_slab(VariableId id, const Slab& slab, bool may_grow) const;

  Format format() const { return format_; }
  const std::vector<Group>& groups() const { return groups_; }
  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  const std::vector<Variable>& variables() const { return variables_; }
  std::uint64_t revision() const { return revision_; }  // rises with each definition, not with growth

  const Group& operator[](GroupId id) const { return item_at(groups_, id, "group"); }
  const Dimension& operator[](DimensionId id) const { return item_at(dimensions_, id, "dimension"); }
  const Variable& operator[](VariableId id) const { return item_at(variables_, id, "variable"); }
  const std::vector<Attribute>& attributes(const Owner& owner) const;
  const Attribute* attribute(const Owner& owner, const std::string& name) const;  // null if there is none

  std::optional<GroupId> find_group(const std::string& name) const;
  std::optional<DimensionId> find_dimension(const std::string& name) const;
  std::optional<VariableId> find_variable(const std::string& name) const;

  // A record variable is one whose first dimension is unlimited. A record of any other is all of it.
  bool has_records(VariableId id) const {
    const auto& dimensions = (*this)[id].dimensions;
    return !dimensions.empty() && (*this)[dimensions.front()].unlimited;
  }
  bool has_inner_unlimited(VariableId id) const;
  Shape shape(VariableId id) const;
  Shape record_shape(VariableId id) const;

 private:
  template <class Item, class Id>
  static const Item& item_at(const std::vector<Item>& items, Id id, std::string_view kind) {
    if (index_of(id) >= items.size()) {
      fail_unknown(kind, index_of(id));
    }
    return items[index_of(id)];
  }
  [[noreturn]] static void fail_unknown(std::string_view kind, std::uint64_t number);

  void add(const AddGroup& group);
  void add(const Dimension& dimension);
  void add(const Variable& variable);
  void add(const SetAttribute& change);
  void add(const RemoveAttribute& change);
  void add(const SetEncoding& change);
  void add(const RenameDimension& change);
  void add(const RenameVariable& change);
  void check_new_name(const std::string& name, std::size_t defined) const;
  void check_renaming(const std::string& new_name) const;
  void check_fill_unfrozen(const Owner& owner, std::string_view attribute) const;
  std::vector<Attribute>& revise(const Owner& owner);
  void index_attributes(const Owner& owner, std::size_t first);

  Format format_;
  std::vector<Group> groups_;
  std::vector<Dimension> dimensions_;
  std::vector<Variable> variables_;
  std::unordered_map<std::string, GroupId> group_ids_;
  std::unordered_map<std::string, DimensionId> dimension_ids_;
  std::unordered_map<std::string, VariableId> variable_ids_;

  // An index by name, for owners with many attributes. An attribute is at the position given, or before it if
  // others have been removed since.
  std::map<Owner, std::unordered_map<std::string, std::size_t>> attribute_places_;
  std::uint64_t revision_ = 0;
};

}  // namespace millrace::proto
