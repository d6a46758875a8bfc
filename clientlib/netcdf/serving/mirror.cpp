#include "clientlib/netcdf/serving/mirror.hpp"

#include <netcdf_filter.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"

namespace millrace::netcdf {
namespace {

constexpr int foreign_byte_order =
    std::endian::native == std::endian::little ? NC_ENDIAN_BIG : NC_ENDIAN_LITTLE;

// netCDF-C adds this attribute when it creates the variable, which it never does in the outline.
std::string quantize_attribute(int mode) {
  return mode == NC_QUANTIZE_BITGROOM     ? NC_QUANTIZE_BITGROOM_ATT_NAME
         : mode == NC_QUANTIZE_GRANULARBR ? NC_QUANTIZE_GRANULARBR_ATT_NAME
                                          : NC_QUANTIZE_BITROUND_ATT_NAME;
}

Compression compression_of(const VariableDefinition& variable) {
  const Filter filter = variable.filters.size() == 1 ? variable.filters.front() : Filter();
  if ((filter.id != H5Z_FILTER_DEFLATE && filter.id != H5Z_FILTER_ZSTD) || filter.parameters.size() != 1) {
    return {};
  }
  return {.codec = filter.id == H5Z_FILTER_DEFLATE ? Codec::deflate : Codec::zstd,
          .level = static_cast<int>(filter.parameters.front()),
          .shuffle = variable.shuffles != 0};
}

void check_fill_value(const std::vector<NamedValue>& attributes, const VariableDefinition& variable) {
  const auto fill = std::ranges::find(attributes, "_FillValue", &NamedValue::name);
  if (fill != attributes.end() &&
      (static_cast<nc_type>(fill->value.type()) != variable.type || fill->value.count() != 1)) {
    throw Unserved{.reason = reason::unusual};
  }
}

}  // namespace

bool is_stored_plainly(const VariableDefinition& variable) {
  const bool is_filtered = !variable.filters.empty() || variable.shuffles != 0;
  return (!is_filtered || compression_of(variable).codec != Codec::none) && variable.has_checksums == 0 &&
         variable.storage != NC_COMPACT && variable.byte_order != foreign_byte_order;
}

VariableOptions options_for(const VariableDefinition& variable) {
  if (variable.type > NC_STRING) {
    throw Unserved{.reason = reason::user_type};
  }
  if (variable.is_unfilled_bytes) {
    throw Unserved{.reason = reason::unusual};
  }
  if (!is_stored_plainly(variable)) {
    throw Unserved{.reason = reason::storage};
  }
  return {.chunks = variable.chunks, .compression = compression_of(variable)};
}

void Mirror::lengthen_for(const MirroredVariable& variable, const Part& part) {
  for (std::size_t d = 0; d < part.start.size(); ++d) {
    std::size_t& length = dimensions_[variable.definition.dimensions[d]].length;
    length = std::max(length, part.end(d));
  }
}

void Mirror::note_written(MirroredVariable& variable, const Part& part) {
  lengthen_for(variable, part);
  std::vector<std::size_t> last;
  for (std::size_t d = 0; d < part.start.size(); ++d) {
    last.push_back(part.end(d) - 1);
  }
  variable.last_written = std::max(variable.last_written, last);
  variable.is_written = true;
}

Mirror::MirroredDimension* Mirror::dimension(int dimid) {
  return dimid >= 0 && dimid < std::ssize(dimensions_) ? &dimensions_[dimid] : nullptr;
}

Mirror::MirroredVariable* Mirror::variable(int group, int varid) {
  const auto found = groups_.find(group);
  return found != groups_.end() && varid >= 0 && varid < std::ssize(found->second.variables)
             ? &found->second.variables[varid]
             : nullptr;
}

// Keeps the attributes up to the first that has another name, so that their order holds.
void Mirror::copy_attributes(Owner owner) {
  const auto [group, varid] = owner;
  MirroredVariable* const of_variable = variable(group, varid);
  std::optional<Group>& subgroup = groups_.at(group).handle;
  Attributes& target = of_variable != nullptr ? of_variable->handle
                       : subgroup             ? static_cast<Attributes&>(*subgroup)
                                              : file_;
  std::vector<NamedValue> wanted = attributes_of(outline_.other(group), varid);
  if (of_variable != nullptr) {
    const VariableDefinition& definition = of_variable->definition;
    check_fill_value(wanted, definition);
    const std::string quantized = quantize_attribute(definition.quantize_mode);
    if (definition.quantize_mode != NC_NOQUANTIZE &&
        std::ranges::count(wanted, quantized, &NamedValue::name) == 0) {
      wanted.push_back({.name = quantized, .value = definition.digits});
    }
  }
  const std::vector<std::string> present = target.attribute_names();
  const auto kept = static_cast<std::size_t>(
      std::ranges::mismatch(wanted, present, {}, &NamedValue::name).in1 - wanted.begin());
  for (const std::string& name : std::span(present).subspan(kept)) {
    target.remove_attribute(name);
  }
  for (std::size_t number = 0; number < wanted.size(); ++number) {
    const bool may_differ = has_several_ranks_ && wanted[number].name != "_FillValue";
    if (number >= kept || may_differ || target.attribute(wanted[number].name) != wanted[number].value) {
      target.set_attribute(wanted[number].name, wanted[number].value);
    }
  }
}

void Mirror::add_variable(const GroupDefinition& group, int varid) {
  VariableDefinition definition = variable_of(group.real, varid, format_);
  const std::string path = group.path + definition.name;
  std::deque<MirroredVariable>& variables = groups_.at(group.real.id).variables;
  if (file_.has_variable(path)) {
    MirroredVariable& stored = variables.emplace_back(
        MirroredVariable{.handle = file_.variable(path), .definition = std::move(definition)});
    const Extents shape = stored.handle.shape();
    const std::vector<std::size_t> count(shape.begin(), shape.end());
    if (std::ranges::count(count, 0) == 0) {
      note_written(stored, {.start = std::vector<std::size_t>(count.size()), .count = count});
    }
    stored.is_written = true;
    return;
  }
  // A shared file cannot be handed over to every HDF5, so there a variable does without what the server
  // lacks.
  const VariableOptions options =
      has_several_ranks_ && definition.type <= NC_STRING
          ? VariableOptions{.chunks = definition.chunks, .compression = compression_of(definition)}
          : options_for(definition);
  std::vector<Dimension> dimensions;
  for (const int dimid : definition.dimensions) {
    dimensions.push_back(dimensions_.at(dimid).handle);
  }
  check_fill_value(attributes_of(group.real, varid), definition);
  if (definition.quantize_mode != NC_NOQUANTIZE) {  // later releases of netCDF-C refuse it, and hide it
    group.real.call(&NC_Dispatch::put_att, varid, quantize_attribute(definition.quantize_mode).c_str(),
                    NC_INT, 1, &definition.digits, NC_INT);
  }
  variables.push_back(
      {.handle = file_.add_variable(path, static_cast<Type>(definition.type), dimensions, options),
       .definition = std::move(definition)});
  copy_attributes({group.real.id, varid});
}

void Mirror::add_definitions() {
  const std::vector<GroupDefinition> groups = groups_of(outline_, format_);
  for (const GroupDefinition& group : groups) {
    const auto [entry, is_new] = groups_.try_emplace(group.real.id);
    if (is_new && !group.path.empty()) {
      const std::string path = group.path.substr(0, group.path.size() - 1);
      entry->second.handle = file_.has_group(path) ? file_.group(path) : file_.add_group(path);
    }
  }
  const std::vector<DimensionDefinition> dimensions = dimensions_of(groups, format_);
  for (const DimensionDefinition& each : std::span(dimensions).subspan(dimensions_.size())) {
    const std::string path = groups[each.group].path + each.name;
    const Dimension handle = file_.has_dimension(path) ? file_.dimension(path)
                             : each.is_unlimited
                                 ? file_.add_dimension(path, unlimited)
                                 : file_.add_dimension(path, static_cast<std::int64_t>(each.length));
    dimensions_.push_back({.handle = handle,
                           .length = static_cast<std::size_t>(handle.length()),
                           .is_unlimited = each.is_unlimited});
  }
  for (const GroupDefinition& group : groups) {
    const int count = count_variables(group.real);
    for (auto varid = static_cast<int>(groups_.at(group.real.id).variables.size()); varid < count; ++varid) {
      add_variable(group, varid);
    }
  }
}

void Mirror::take_up_definitions() {
  const std::vector<GroupDefinition> groups = groups_of(outline_, format_);
  bool is_same = std::ranges::all_of(dimensions_of(groups, format_), [&](const DimensionDefinition& each) {
    return file_.has_dimension(groups[each.group].path + each.name);
  });
  for (const GroupDefinition& group : groups) {
    is_same = is_same && (group.path.empty() || file_.has_group(group.path.substr(0, group.path.size() - 1)));
    for (int varid = 0; is_same && varid < count_variables(group.real); ++varid) {
      is_same = file_.has_variable(group.path + variable_of(group.real, varid, format_).name);
    }
  }
  if (!is_same) {
    throw Unserved{.reason = reason::unusual};
  }
  add_definitions();
}

void Mirror::rename(MirroredDimension* dimension, std::string name) {
  if (dimension != nullptr) {
    new_names_.emplace_back(dimension->handle, std::move(name));
  }
}

void Mirror::rename(MirroredVariable* variable, std::string name) {
  if (variable != nullptr) {
    new_names_.emplace_back(variable->handle, std::move(name));
  }
}

void Mirror::catch_up(bool has_additions, const std::set<Owner>& changed) try {
  std::vector<Owner> earlier;  // a new variable gets its attributes as it is added
  std::ranges::copy_if(changed, std::back_inserter(earlier), [&](Owner owner) {
    return owner.second == NC_GLOBAL || variable(owner.first, owner.second) != nullptr;
  });
  for (const auto& renaming : std::exchange(new_names_, {})) {
    std::visit(
        [&](const auto& handle) {
          const std::string path = handle.name();
          detail::Internal::rename(handle, path.substr(0, path.rfind('/') + 1) + renaming.second);
        },
        renaming.first);
  }
  if (has_additions) {
    add_definitions();
  }
  for (const Owner& owner : earlier) {
    copy_attributes(owner);
  }
} catch (const Error& error) {
  if (error.code() == ErrorCode::connection || error.code() == ErrorCode::storage) {
    throw;
  }
  throw Unserved{.reason = reason::unusual, .cause = error.what()};
}

}  // namespace millrace::netcdf
