#include "clientlib/netcdf/serving/definitions.hpp"

#include <netcdf_filter.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

namespace millrace::netcdf {
namespace {

using Name = std::array<char, NC_MAX_NAME + 1>;
using Table = NC_Dispatch;

// For a call that gives a count, and as many numbers if it has room for them.
template <class Count, class Number, class Ask>
std::vector<Number> list_from(Ask ask) {
  Count count = 0;
  ask(&count, static_cast<Number*>(nullptr));
  std::vector<Number> numbers(count);
  ask(&count, numbers.data());
  return numbers;
}

void read_storage(RealGroup group, int varid, VariableDefinition& variable) {
  variable.chunks.resize(variable.dimensions.size());
  group.must(&Table::inq_var_all, varid, nullptr, nullptr, nullptr, nullptr, nullptr, &variable.shuffles,
             nullptr, nullptr, &variable.has_checksums, &variable.storage, variable.chunks.data(), nullptr,
             nullptr, &variable.byte_order, nullptr, nullptr, nullptr);
  if (variable.storage != NC_CHUNKED) {
    variable.chunks.clear();
  }
  variable.is_unfilled_bytes = variable.no_fill != 0 &&
                               (variable.type == NC_BYTE || variable.type == NC_UBYTE) &&
                               group.call(&Table::inq_attid, varid, "_FillValue", nullptr) != NC_NOERR;
  group.must(&Table::inq_var_quantize, varid, &variable.quantize_mode, &variable.digits);
  for (const unsigned id : list_from<std::size_t, unsigned>(
           [&](auto*count, auto*ids) { group.must(&Table::inq_var_filter_ids, varid, count, ids); })) {
    if (id != H5Z_FILTER_SHUFFLE && id != H5Z_FILTER_FLETCHER32) {
      variable.filters.push_back(
          {.id = id, .parameters = list_from<std::size_t, unsigned>([&](auto* count, auto* all) {
                       group.must(&Table::inq_var_filter_info, varid, id, count, all);
                     })});
    }
  }
}

void define_storage(RealGroup group, int varid, const VariableDefinition& variable) {
  if (!variable.dimensions.empty() || variable.storage == NC_COMPACT) {
    group.must(&Table::def_var_chunking, varid, variable.storage,
               variable.chunks.empty() ? nullptr : variable.chunks.data());
  }
  if (variable.has_checksums != 0) {
    group.must(&Table::def_var_fletcher32, varid, 1);
  }
  if (variable.shuffles != 0) {
    group.must(&Table::def_var_deflate, varid, 1, 0, 0);
  }
  for (const auto& [id, parameters] : variable.filters) {
    group.must(&Table::def_var_filter, varid, id, parameters.size(), parameters.data());
  }
  if (variable.byte_order != NC_ENDIAN_NATIVE && variable.type != NC_CHAR && variable.type != NC_STRING) {
    group.must(&Table::def_var_endian, varid, variable.byte_order);
  }
  if (variable.quantize_mode != NC_NOQUANTIZE) {
    group.must(&Table::def_var_quantize, varid, variable.quantize_mode, variable.digits);
  }
}

void define_variable(RealGroup group, const VariableDefinition& variable, Format format) {
  int varid = 0;
  group.must(&Table::def_var, variable.name.c_str(), variable.type,
             static_cast<int>(variable.dimensions.size()), variable.dimensions.data(), &varid);
  if (is_netcdf4(format)) {
    define_storage(group, varid, variable);
    group.call(&Table::def_var_fill, varid, variable.no_fill,
               nullptr);  // strings refuse it, and are always filled
  }
}

Value strings_of(RealGroup group, int varid, const char* name, std::size_t count) {
  std::vector<char*> pointers(count);
  group.must(&Table::get_att, varid, name, pointers.data(), NC_STRING);
  std::vector<std::string> strings;
  for (char* const pointer : pointers) {
    strings.emplace_back(pointer != nullptr ? pointer : "");
    std::free(pointer);
  }
  return strings;
}

void put_attribute(RealGroup group, int varid, const NamedValue& attribute) {
  const Value& value = attribute.value;
  const std::vector<std::string> strings =
      value.type() == Type::string ? value.strings() : std::vector<std::string>();
  std::vector<const char*> pointers;
  std::ranges::transform(strings, std::back_inserter(pointers), &std::string::c_str);
  const void* const data = strings.empty() ? static_cast<const void*>(value.bytes().data()) : pointers.data();
  const auto type = static_cast<nc_type>(value.type());
  const int status =
      group.call(&Table::put_att, varid, attribute.name.c_str(), type, value.count(), data, type);
  if (status == NC_NOERR || attribute.name != "_FillValue") {
    return check(status);
  }
  // NCO gives a variable a fill value of another type by renaming an attribute.
  constexpr const char* stand_in = "_FillValue_to_be";
  group.call(&Table::del_att, varid, attribute.name.c_str());
  group.must(&Table::put_att, varid, stand_in, type, value.count(), data, type);
  group.must(&Table::rename_att, varid, stand_in, attribute.name.c_str());
}

// Keeps the attributes up to the first that has another name, so that their order holds.
void copy_attributes(RealGroup from, RealGroup to, int varid) {
  const std::vector<NamedValue> wanted = attributes_of(from, varid);
  const std::vector<NamedValue> present = attributes_of(to, varid);
  const auto kept = static_cast<std::size_t>(
      std::ranges::mismatch(wanted, present, {}, &NamedValue::name, &NamedValue::name).in1 - wanted.begin());
  for (std::size_t number = kept; number < present.size(); ++number) {
    if (!present[number].name.starts_with("_Quantize")) {
      to.must(&Table::del_att, varid, present[number].name.c_str());
    }
  }
  for (std::size_t number = 0; number < wanted.size(); ++number) {
    if (number >= kept || wanted[number] != present[number]) {
      put_attribute(to, varid, wanted[number]);
    }
  }
}

}  // namespace

std::vector<GroupDefinition> groups_of(RealGroup root, Format format) {
  std::vector<GroupDefinition> groups{{.real = root}};
  for (std::size_t parent = 0; format == Format::netcdf4 && parent < groups.size(); ++parent) {
    for (const int id : list_from<int, int>(
             [&](int*count, int*ids) { groups[parent].real.must(&Table::inq_grps, count, ids); })) {
      Name name{};
      root.other(id).must(&Table::inq_grpname, name.data());
      groups.push_back({.real = root.other(id),
                        .path = groups[parent].path + name.data() + "/",
                        .name = name.data(),
                        .parent = parent});
    }
  }
  return groups;
}

std::vector<DimensionDefinition> dimensions_of(const std::vector<GroupDefinition>& groups, Format format) {
  std::map<int, DimensionDefinition> by_id;
  for (std::size_t number = 0; number < groups.size(); ++number) {
    const RealGroup group = groups[number].real;
    const auto unlimited =
        list_from<int, int>([&](int* count, int* ids) { group.must(&Table::inq_unlimdims, count, ids); });
    for (const int id :
         list_from<int, int>([&](int*count, int*ids) { group.must(&Table::inq_dimids, count, ids, 0); })) {
      Name name{};
      std::size_t length = 0;
      group.must(&Table::inq_dim, id, name.data(), &length);
      by_id[id] = {.name = name.data(),
                   .group = number,
                   .length = length,
                   .is_unlimited = std::ranges::count(unlimited, id) > 0};
    }
  }
  std::vector<DimensionDefinition> dimensions;
  for (auto& [id, dimension] : by_id) {
    require(id == std::ssize(dimensions) || !is_netcdf4(format), NC_EDIMMETA);
    dimensions.push_back(std::move(dimension));
  }
  return dimensions;
}

// NC_CLASSIC_MODEL alone asks for CDF-1, whatever the program has made the default format.
int creation_mode(Format format) {
  switch (format) {
    case Format::cdf2:
      return NC_64BIT_OFFSET;
    case Format::cdf5:
      return NC_64BIT_DATA;
    case Format::netcdf4:
      return NC_NETCDF4;
    case Format::netcdf4_classic:
      return NC_NETCDF4 | NC_CLASSIC_MODEL;
    case Format::cdf1:
      break;
  }
  return NC_CLASSIC_MODEL;
}

double bytes_of(const VariableDefinition& variable, const std::vector<DimensionDefinition>& dimensions) {
  auto bytes = static_cast<double>(size_of(static_cast<Type>(variable.type)));
  for (const int dimid : variable.dimensions) {
    bytes *= static_cast<double>(dimensions.at(dimid).length);
  }
  return bytes;
}

int count_variables(RealGroup group) {
  int count = 0;
  group.must(&Table::inq, nullptr, &count, nullptr, nullptr);
  return count;
}

VariableDefinition variable_of(RealGroup group, int varid, Format format) {
  Name name{};
  std::array<int, NC_MAX_VAR_DIMS> dimensions{};
  int rank = 0;
  VariableDefinition variable;
  group.must(&Table::inq_var_all, varid, name.data(), &variable.type, &rank, dimensions.data(), nullptr,
             nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &variable.no_fill, nullptr, nullptr,
             nullptr, nullptr, nullptr);
  variable.name = name.data();
  variable.dimensions.assign(dimensions.begin(), dimensions.begin() + rank);
  if (is_netcdf4(format)) {
    read_storage(group, varid, variable);
  }
  return variable;
}

std::vector<NamedValue> attributes_of(RealGroup group, int varid) {
  int count = 0;
  if (varid == NC_GLOBAL) {
    group.must(&Table::inq, nullptr, nullptr, &count, nullptr);
  } else {
    group.must(&Table::inq_var_all, varid, nullptr, nullptr, nullptr, nullptr, &count, nullptr, nullptr,
               nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  }
  std::vector<NamedValue> attributes;
  for (int number = 0; number < count; ++number) {
    Name name{};
    nc_type type = NC_NAT;
    std::size_t length = 0;
    group.must(&Table::inq_attname, varid, number, name.data());
    group.must(&Table::inq_att, varid, name.data(), &type, &length);
    require(type <= NC_STRING, NC_EBADTYPE);
    if (type == NC_STRING) {
      attributes.push_back({.name = name.data(), .value = strings_of(group, varid, name.data(), length)});
      continue;
    }
    std::string bytes(length * size_of(static_cast<Type>(type)), '\0');
    group.must(&Table::get_att, varid, name.data(), bytes.data(), type);
    attributes.push_back(
        {.name = name.data(), .value = Input(static_cast<Type>(type), bytes.data(), length)});
  }
  return attributes;
}

void copy_definitions(RealGroup from, RealGroup to, Format format) {
  const std::vector<GroupDefinition> groups = groups_of(from, format);
  std::vector<RealGroup> copies{to};
  for (const GroupDefinition& group : std::span(groups).subspan(1)) {
    int id = 0;
    const int status = copies[group.parent].call(&Table::inq_ncid, group.name.c_str(), &id);
    if (status != NC_NOERR) {
      copies[group.parent].must(&Table::def_grp, group.name.c_str(), &id);
    }
    copies.push_back(to.other(id));
  }
  const std::vector<DimensionDefinition> dimensions = dimensions_of(groups, format);
  for (const DimensionDefinition& dimension :
       std::span(dimensions).subspan(dimensions_of(groups_of(to, format), format).size())) {
    int id = 0;
    copies[dimension.group].must(&Table::def_dim, dimension.name.c_str(),
                                 dimension.is_unlimited ? NC_UNLIMITED : dimension.length, &id);
  }
  for (std::size_t number = 0; number < groups.size(); ++number) {
    const RealGroup group = groups[number].real;
    const int present = count_variables(copies[number]);
    copy_attributes(group, copies[number], NC_GLOBAL);
    for (int varid = 0; varid < count_variables(group); ++varid) {
      const VariableDefinition variable = variable_of(group, varid, format);
      if (varid >= present) {
        define_variable(copies[number], variable, format);
      }
      require(variable_of(copies[number], varid, format).name == variable.name, NC_EVARMETA);
      copy_attributes(group, copies[number], varid);
    }
  }
}

}  // namespace millrace::netcdf
