#include "server/storage/classic/header.hpp"

#include <pnetcdf.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <utility>

#include "proto/base/errors.hpp"
#include "server/storage/classic/geometry.hpp"
#include "server/storage/classic/outline.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::string_view reading = "read the header of";

using Name = std::array<char, NC_MAX_NAME + 1>;

std::size_t count_attributes(const Dataset& dataset, int owner) {
  int count = 0;
  dataset.check(ncmpi_inq_varnatts(dataset.id(), owner, &count), reading);
  return static_cast<std::size_t>(count);
}

std::string attribute_name(const Dataset& dataset, int owner, std::size_t number) {
  Name name{};
  dataset.check(ncmpi_inq_attname(dataset.id(), owner, static_cast<int>(number), name.data()), reading);
  return name.data();
}

proto::Attribute read_attribute(const Dataset& dataset, int owner, std::size_t number) {
  proto::Attribute attribute{.name = attribute_name(dataset, owner, number)};
  nc_type type = NC_NAT;
  MPI_Offset length = 0;
  dataset.check(ncmpi_inq_att(dataset.id(), owner, attribute.name.c_str(), &type, &length), reading);
  attribute.type = static_cast<Type>(type);
  attribute.bytes.resize(static_cast<std::size_t>(length) * size_of(attribute.type));
  dataset.check(ncmpi_get_att(dataset.id(), owner, attribute.name.c_str(), attribute.bytes.data()), reading);
  return attribute;
}

std::vector<proto::Attribute> read_attributes(const Dataset& dataset, int owner) {
  std::vector<proto::Attribute> attributes(count_attributes(dataset, owner));
  for (std::size_t number = 0; number < attributes.size(); ++number) {
    attributes[number] = read_attribute(dataset, owner, number);
  }
  return attributes;
}

// How many leading attributes of `owner` equal the `wanted` ones. Only one is in memory at a time.
std::size_t count_matching(const Dataset& dataset, int owner, const std::vector<proto::Attribute>& wanted) {
  const std::size_t most = std::min(wanted.size(), count_attributes(dataset, owner));
  std::size_t matching = 0;
  while (matching < most && read_attribute(dataset, owner, matching) == wanted[matching]) {
    ++matching;
  }
  return matching;
}

proto::Dimension read_dimension(const Dataset& dataset, int id, bool unlimited) {
  Name name{};
  MPI_Offset length = 0;
  dataset.check(ncmpi_inq_dim(dataset.id(), id, name.data(), &length), reading);
  return {.name = name.data(), .length = static_cast<std::uint64_t>(length), .unlimited = unlimited};
}

proto::Variable read_variable(const Dataset& dataset, int id) {
  int rank = 0;
  dataset.check(ncmpi_inq_varndims(dataset.id(), id, &rank), reading);
  Name name{};
  nc_type type = NC_NAT;
  std::vector<int> dimensions(static_cast<std::size_t>(rank));
  dataset.check(ncmpi_inq_var(dataset.id(), id, name.data(), &type, nullptr, dimensions.data(), nullptr),
                reading);
  proto::Variable variable{.name = name.data(), .type = static_cast<Type>(type), .written = true};
  for (const int dimension : dimensions) {
    variable.dimensions.push_back(static_cast<proto::DimensionId>(dimension));
  }
  return variable;
}

void put_attribute(const Dataset& dataset, int owner, const std::string& name,
                   const proto::Attribute& attribute) {
  const auto length = static_cast<MPI_Offset>(attribute.bytes.size() / size_of(attribute.type));
  dataset.check(ncmpi_put_att(dataset.id(), owner, name.c_str(), static_cast<nc_type>(attribute.type), length,
                              attribute.bytes.data()),
                "put attribute '" + attribute.name + "' into");
}

// Puts a _FillValue under another name, and then renames it. PnetCDF refuses a _FillValue for a variable of
// an earlier header, because it would not fill the variable again, but Millrace does. PnetCDF also refuses
// one whose type is not the variable's, which a copy of a file must keep.
void put_late_fill_value(const Dataset& dataset, int owner, const proto::Attribute& attribute,
                         const std::vector<proto::Attribute>& others) {
  std::string alias = attribute.name + "_";
  while (proto::find_attribute(others, alias) != nullptr) {
    alias += '_';
  }
  put_attribute(dataset, owner, alias, attribute);
  dataset.check(ncmpi_rename_att(dataset.id(), owner, alias.c_str(), attribute.name.c_str()),
                "put a _FillValue into");
}

// Keeps the attributes up to the first difference, and writes the others anew, so that their order holds.
void update_attributes(const Dataset& dataset, int owner, const std::vector<proto::Attribute>& wanted) {
  const std::size_t kept = count_matching(dataset, owner, wanted);
  for (std::size_t number = count_attributes(dataset, owner); number-- > kept;) {
    dataset.check(ncmpi_del_att(dataset.id(), owner, attribute_name(dataset, owner, number).c_str()),
                  "remove an attribute from");
  }
  for (const proto::Attribute& attribute : std::span(wanted).subspan(kept)) {
    if (owner != NC_GLOBAL && attribute.name == proto::fill_attribute) {
      put_late_fill_value(dataset, owner, attribute, wanted);
    } else {
      put_attribute(dataset, owner, attribute.name, attribute);
    }
  }
}

void add_dimension(const Dataset& dataset, const proto::Dimension& dimension) {
  const MPI_Offset length = dimension.unlimited ? NC_UNLIMITED : static_cast<MPI_Offset>(dimension.length);
  int id = 0;
  dataset.check(ncmpi_def_dim(dataset.id(), dimension.name.c_str(), length, &id),
                "add dimension '" + dimension.name + "' to");
}

void add_variable(const Dataset& dataset, const proto::Variable& variable) {
  std::vector<int> dimensions;
  for (const proto::DimensionId dimension : variable.dimensions) {
    dimensions.push_back(static_cast<int>(dimension));
  }
  int id = 0;
  dataset.check(ncmpi_def_var(dataset.id(), variable.name.c_str(), static_cast<nc_type>(variable.type),
                              static_cast<int>(dimensions.size()), dimensions.data(), &id),
                "add variable '" + variable.name + "' to");
  for (const proto::Attribute& attribute : variable.attributes) {
    if (attribute.name == proto::fill_attribute &&
        (attribute.type != variable.type || attribute.bytes.size() != size_of(variable.type))) {
      put_late_fill_value(dataset, id, attribute, variable.attributes);
    } else {
      put_attribute(dataset, id, attribute.name, attribute);
    }
  }
}

// Two items may have swapped their names, so each gets a temporary one first.
template <class Item>
void update_names(const Dataset& dataset, int (*rename)(int, int, const char*),
                  const std::vector<std::string>& stored, const std::vector<Item>& wanted) {
  std::vector<int> renamed;
  for (int id = 0; id < std::ssize(stored); ++id) {
    if (stored[id] != wanted[id].name) {
      const std::string temporary = proto::concat("millrace is renaming number ", id);
      dataset.check(rename(dataset.id(), id, temporary.c_str()), "rename '" + stored[id] + "' in");
      renamed.push_back(id);
    }
  }
  for (const int id : renamed) {
    dataset.check(rename(dataset.id(), id, wanted[id].name.c_str()), "rename '" + stored[id] + "' in");
  }
}

bool holds_definitions(const Dataset& dataset, const proto::Schema& schema) {
  const auto holds_attributes = [&](int owner, const std::vector<proto::Attribute>& wanted) {
    return count_attributes(dataset, owner) == wanted.size() &&
           count_matching(dataset, owner, wanted) == wanted.size();
  };
  int dimensions = 0;
  int variables = 0;
  int unlimited = -1;
  dataset.check(ncmpi_inq(dataset.id(), &dimensions, &variables, nullptr, &unlimited), reading);
  bool holds = std::cmp_equal(dimensions, schema.dimensions().size()) &&
               std::cmp_equal(variables, schema.variables().size()) &&
               holds_attributes(NC_GLOBAL, schema[proto::GroupId::root].attributes);
  for (int id = 0; holds && id < dimensions; ++id) {
    const proto::Dimension found = read_dimension(dataset, id, id == unlimited);
    const proto::Dimension& wanted = schema[static_cast<proto::DimensionId>(id)];
    holds = found.name == wanted.name && found.unlimited == wanted.unlimited &&
            (found.unlimited || found.length == wanted.length);
  }
  for (int id = 0; holds && id < variables; ++id) {
    const proto::Variable found = read_variable(dataset, id);
    const proto::Variable& wanted = schema[static_cast<proto::VariableId>(id)];
    holds = found.name == wanted.name && found.type == wanted.type && found.dimensions == wanted.dimensions &&
            holds_attributes(id, wanted.attributes);
  }
  return holds;
}

proto::Schema read_header(const Dataset& dataset) {
  int dimension_count = 0;
  int variable_count = 0;
  int unlimited = -1;
  dataset.check(ncmpi_inq(dataset.id(), &dimension_count, &variable_count, nullptr, &unlimited), reading);
  std::vector<proto::Dimension> dimensions;
  dimensions.reserve(static_cast<std::size_t>(dimension_count));
  for (int id = 0; id < dimension_count; ++id) {
    dimensions.push_back(read_dimension(dataset, id, id == unlimited));
  }
  std::vector<proto::Variable> variables;
  variables.reserve(static_cast<std::size_t>(variable_count));
  for (int id = 0; id < variable_count; ++id) {
    variables.push_back(read_variable(dataset, id));
    variables.back().attributes = read_attributes(dataset, id);
  }
  std::vector<proto::Group> root(1);
  root.front().attributes = read_attributes(dataset, NC_GLOBAL);
  return {dataset.options().format, std::move(root), std::move(dimensions), std::move(variables)};
}

}  // namespace

std::vector<std::uint64_t> parse_header(const Descriptor& file, const BackendOptions& options,
                                        proto::Schema& schema) {
  check_outline(file, options.format, options.name);
  const Dataset dataset(options, Dataset::Purpose::read);
  schema = read_header(dataset);
  return read_offsets(dataset, schema);
}

std::vector<std::uint64_t> load_header(const Descriptor& file, const BackendOptions& options,
                                       proto::Schema& schema) {
  Descriptor stand_in;
  BackendOptions source = options;
  if (!options.confirmed_header.empty()) {
    stand_in = Descriptor(::memfd_create("header", MFD_CLOEXEC));
    check_system(stand_in.number(), reading, options.name);
    stand_in.write(std::as_bytes(std::span(options.confirmed_header)), 0, reading, options.name);
    source.path = stand_in.link();
  }
  std::vector<std::uint64_t> offsets = parse_header(stand_in ? stand_in : file, source, schema);
  // Without fill, PnetCDF ends a file with the last value that was written, which is in the last record.
  if (const std::uint64_t records = record_count(schema); records > 0) {
    const Geometry geometry(offsets, schema);
    check_length(file, records > 1 ? geometry.data_end(records - 1) : 0, geometry.data_end(records),
                 options.name);
  }
  return offsets;
}

void verify_header(const BackendOptions& options, const proto::Schema& schema) {
  const Dataset dataset(options, Dataset::Purpose::read);
  if (!holds_definitions(dataset, schema)) {
    proto::fail(ErrorCode::storage, "cannot write '", options.name, "': its header reads back differently");
  }
}

std::string encode_record_count(Format format, std::uint64_t records) {
  std::string bytes(format == Format::cdf5 ? 8 : 4, '\0');
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, records >>= 8) {
    *byte = static_cast<char>(records);
  }
  return bytes;
}

Header::Header(const proto::Schema& held)
    : revision_(held.revision()), root_revision_(held[proto::GroupId::root].revision) {
  for (const proto::Dimension& dimension : held.dimensions()) {
    dimension_names_.push_back(dimension.name);
  }
  for (const proto::Variable& variable : held.variables()) {
    variable_names_.push_back(variable.name);
    variable_revisions_.push_back(variable.revision);
  }
}

void Header::catch_up(const Dataset& dataset, const proto::Schema& schema) const {
  update_names(dataset, ncmpi_rename_dim, dimension_names_, schema.dimensions());
  update_names(dataset, ncmpi_rename_var, variable_names_, schema.variables());
  for (const proto::Dimension& dimension : std::span(schema.dimensions()).subspan(dimension_names_.size())) {
    add_dimension(dataset, dimension);
  }
  if (const proto::Group& root = schema[proto::GroupId::root]; root.revision != root_revision_) {
    update_attributes(dataset, NC_GLOBAL, root.attributes);
  }
  for (std::size_t id = 0; id < schema.variables().size(); ++id) {
    const proto::Variable& variable = schema.variables()[id];
    if (id >= variable_revisions_.size()) {
      add_variable(dataset, variable);
    } else if (variable.revision != variable_revisions_[id]) {
      update_attributes(dataset, static_cast<int>(id), variable.attributes);
    }
  }
}

}  // namespace millrace::server::classic
