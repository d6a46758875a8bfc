// What a file holds: groups, dimensions, variables, attributes and values.
#include <array>

#include "clientlib/c/barrier.hpp"
#include "clientlib/c/handles.hpp"

using namespace millrace;
using namespace millrace::c;

namespace {

void store_part(millrace_file file, std::size_t index, millrace_group* group) {
  store_result(group, {{part_id(file.attributes.id, Part::group, index)}});
}

void store_part(millrace_file file, std::size_t index, millrace_dimension* dimension) {
  store_result(dimension, {part_id(file.attributes.id, Part::dimension, index)});
}

void store_part(millrace_file file, std::size_t index, millrace_variable* variable) {
  store_result(variable, {{part_id(file.attributes.id, Part::variable, index)}});
}

std::size_t index_of(const Group& group, millrace_file file) {
  const std::vector<Group>& groups = file_of(file.attributes.id).refresh_groups();
  return static_cast<std::size_t>(std::ranges::find(groups, group.name(), &Group::name) - groups.begin());
}

std::size_t checked_index(std::size_t index, std::size_t count, const char* what) {
  if (index >= count) {
    fail(ErrorCode::not_found, "index ", index, " is past the file's ", count, " ", what);
  }
  return index;
}

Compression compression_from(const millrace_compression& chosen) {
  const std::array standard{Compression(), deflate(), zstd()};
  Compression result = standard[position_of(chosen.codec, MILLRACE_UNCOMPRESSED, MILLRACE_ZSTD, "codec")];
  result.level = chosen.level == 0 ? result.level : chosen.level;
  result.shuffle = !chosen.no_shuffle;
  return result;
}

VariableOptions variable_options(const millrace_variable_options* options, millrace_type type, int ndims) {
  const auto known = options_from(options);
  VariableOptions result{.chunks = extents_from(known.chunks, ndims),
                         .compression = compression_from(known.compression),
                         .keep_bits = known.keep_bits};
  if (known.fill_value != nullptr) {
    result.fill_value = value_from(known.fill_type == 0 ? type : known.fill_type, known.fill_value, 1);
  }
  return result;
}

std::optional<std::int64_t> record_from(int64_t record) {
  return record == MILLRACE_NO_RECORD ? std::nullopt : std::optional(record);
}

Slab slab_from(const millrace_slab* slab) {
  if (slab == nullptr) {
    return {};
  }
  if (slab->ndims == 0 && (slab->start != nullptr || slab->count != nullptr || slab->stride != nullptr)) {
    fail(ErrorCode::invalid, "the slab has a start, a count or a stride, but no dimensions");
  }
  return {.start = extents_from(slab->start, slab->ndims),
          .count = extents_from(slab->count, slab->ndims),
          .stride = extents_from(slab->stride, slab->ndims)};
}

}  // namespace

millrace_status millrace_add_group(millrace_file file, const char* name, millrace_group* group) {
  return guarded(
      [&] { store_part(file, index_of(object_of(file).add_group(given(name, "name")), file), group); });
}

millrace_status millrace_add_dimension(millrace_file file, const char* name, int64_t length,
                                       millrace_dimension* dimension) {
  return guarded([&] {
    require(name, "name");
    FileEntry& open = file_of(file.attributes.id);
    open.dimensions.push_back(length == MILLRACE_UNLIMITED ? open.file.add_dimension(name, unlimited)
                                                           : open.file.add_dimension(name, length));
    store_part(file, open.dimensions.back().id(), dimension);
  });
}

millrace_status millrace_add_variable(millrace_file file, const char* name, millrace_type type, int ndims,
                                      const millrace_dimension* dimensions,
                                      const millrace_variable_options* options, millrace_variable* variable) {
  return guarded([&] {
    FileEntry& open = file_of(file.attributes.id);
    std::vector<Dimension> list;
    for (const millrace_dimension each : array_from(dimensions, dimensions_from(ndims), "dimensions")) {
      list.push_back(object_of(each));
    }
    open.variables.push_back(open.file.add_variable(given(name, "name"), type_from(type), list,
                                                    variable_options(options, type, ndims)));
    store_part(file, open.variables.back().id(), variable);
  });
}

millrace_status millrace_find_group(millrace_file file, const char* name, millrace_group* group) {
  return guarded([&] {
    const Group found = object_of(file).group(given(name, "name"));
    if (found.name().empty()) {
      store_result(group, {file.attributes});
    } else {
      store_part(file, index_of(found, file), group);
    }
  });
}

millrace_status millrace_find_dimension(millrace_file file, const char* name, millrace_dimension* dimension) {
  return guarded([&] { store_part(file, object_of(file).dimension(given(name, "name")).id(), dimension); });
}

millrace_status millrace_find_variable(millrace_file file, const char* name, millrace_variable* variable) {
  return guarded([&] { store_part(file, object_of(file).variable(given(name, "name")).id(), variable); });
}

millrace_status millrace_group_at(millrace_file file, size_t index, millrace_group* group) {
  return guarded([&] {
    FileEntry& open = file_of(file.attributes.id);
    const std::size_t count = index < open.groups.size() ? open.groups.size() : open.refresh_groups().size();
    store_part(file, checked_index(index, count, "groups"), group);
  });
}

millrace_status millrace_dimension_at(millrace_file file, size_t index, millrace_dimension* dimension) {
  return guarded([&] {
    store_part(file, checked_index(index, file_of(file.attributes.id).dimensions.size(), "dimensions"),
               dimension);
  });
}

millrace_status millrace_variable_at(millrace_file file, size_t index, millrace_variable* variable) {
  return guarded([&] {
    store_part(file, checked_index(index, file_of(file.attributes.id).variables.size(), "variables"),
               variable);
  });
}

millrace_status millrace_inquire_group(millrace_group group, millrace_group_info* info) {
  return guarded([&] {
    FileEntry& open = file_of(group.attributes.id);
    const bool is_root = group.attributes.id == part_id(group.attributes.id, Part::whole, 0);
    deliver({.name = is_root ? "" : open.keep(object_of(group).name())}, info);
  });
}

millrace_status millrace_inquire_dimension(millrace_dimension dimension, millrace_dimension_info* info) {
  return guarded([&] {
    const Dimension& object = object_of(dimension);
    deliver({.name = file_of(dimension.id).keep(object.name()),
             .index = object.id(),
             .unlimited = object.is_unlimited(),
             .length = object.length()},
            info);
  });
}

millrace_status millrace_inquire_variable(millrace_variable variable, millrace_variable_info* info) {
  return guarded([&] {
    const Variable& object = object_of(variable);
    FileEntry& open = file_of(variable.attributes.id);
    const bool supported = object.unsupported().empty();
    const Compression compression = object.compression();
    millrace_variable_info known{.name = open.keep(object.name()),
                                 .index = object.id(),
                                 .unsupported = supported ? nullptr : open.keep(object.unsupported()),
                                 .type = supported ? static_cast<millrace_type>(object.type()) : 0,
                                 .keep_bits = object.keep_bits(),
                                 .compression = {.codec = static_cast<millrace_codec>(compression.codec),
                                                 .level = compression.level,
                                                 .no_shuffle = !compression.shuffle},
                                 .has_records = object.has_records(),
                                 .has_chunks = !object.chunks().empty()};
    copy_extents(object.shape(), known.shape);
    copy_extents(object.chunks(), known.chunks);
    for (const Dimension& dimension : object.dimensions()) {
      known.dimensions[known.ndims++] = {part_id(variable.attributes.id, Part::dimension, dimension.id())};
    }
    deliver(known, info);
  });
}

millrace_status millrace_get_fill_value(millrace_variable variable, millrace_type type, void* value) {
  return guarded([&] {
    require(value, "value");
    const Value fill = object_of(variable).fill_value();
    if (type == MILLRACE_STRING) {
      *static_cast<char**>(value) = allocated_text(fill.text());
    } else {
      fill.copy_to(output_from(type, value, 1));
    }
  });
}

millrace_status millrace_set_chunks(millrace_variable variable, int ndims, const int64_t* chunks) {
  return guarded(
      [&] { object_of(variable).set_chunks(array_from(chunks, dimensions_from(ndims), "chunks")); });
}

millrace_status millrace_set_compression(millrace_variable variable, millrace_compression compression) {
  return guarded([&] { object_of(variable).set_compression(compression_from(compression)); });
}

millrace_status millrace_set_keep_bits(millrace_variable variable, int keep_bits) {
  return guarded([&] { object_of(variable).set_keep_bits(keep_bits); });
}

millrace_status millrace_set_attribute(millrace_attributes owner, const char* name, millrace_type type,
                                       const void* values, size_t count) {
  return guarded([&] { set_attribute(owner, given(name, "name"), value_from(type, values, count)); });
}

millrace_status millrace_set_attribute_text(millrace_attributes owner, const char* name, const char* text) {
  return guarded([&] { set_attribute(owner, given(name, "name"), given(text, "text")); });
}

millrace_status millrace_remove_attribute(millrace_attributes owner, const char* name) {
  return guarded([&] { object_of(owner).remove_attribute(given(name, "name")); });
}

millrace_status millrace_attribute_names(millrace_attributes owner, char*** names, size_t* count) {
  return guarded([&] { deliver_strings(object_of(owner).attribute_names(), *given(names, "names"), count); });
}

millrace_status millrace_inquire_attribute(millrace_attributes owner, const char* name, millrace_type* type,
                                           size_t* count) {
  return guarded([&] {
    const Value value = object_of(owner).attribute(given(name, "name"));
    store_result(type, static_cast<millrace_type>(value.type()));
    store_result(count, value.count());
  });
}

millrace_status millrace_get_attribute(millrace_attributes owner, const char* name, millrace_type type,
                                       void* values, size_t count) {
  return guarded(
      [&] { object_of(owner).attribute(given(name, "name")).copy_to(output_from(type, values, count)); });
}

millrace_status millrace_get_attribute_text(millrace_attributes owner, const char* name, char** text) {
  return guarded([&] {
    require(text, "text");
    *text = allocated_text(object_of(owner).attribute(given(name, "name")).text());
  });
}

millrace_status millrace_get_attribute_strings(millrace_attributes owner, const char* name, char*** strings,
                                               size_t* count) {
  return guarded([&] {
    deliver_strings(object_of(owner).attribute(given(name, "name")).strings(), *given(strings, "strings"),
                    count);
  });
}

millrace_status millrace_write(millrace_variable variable, millrace_decomposition cells, millrace_type type,
                               const void* values, size_t count, int64_t record) {
  return guarded([&] {
    object_of(variable).write(object_of(cells), input_from(type, values, count), record_from(record));
  });
}

millrace_status millrace_read(millrace_variable variable, millrace_decomposition cells, millrace_type type,
                              void* values, size_t count, int64_t record) {
  return guarded([&] {
    object_of(variable).read(object_of(cells), output_from(type, values, count), record_from(record));
  });
}

millrace_status millrace_write_region(millrace_variable variable, millrace_decomposition cells,
                                      millrace_type type, const void* values, size_t count,
                                      const millrace_slab* region) {
  return guarded([&] {
    object_of(variable).write(object_of(cells), input_from(type, values, count), slab_from(region));
  });
}

millrace_status millrace_read_region(millrace_variable variable, millrace_decomposition cells,
                                     millrace_type type, void* values, size_t count,
                                     const millrace_slab* region) {
  return guarded([&] {
    object_of(variable).read(object_of(cells), output_from(type, values, count), slab_from(region));
  });
}

millrace_status millrace_prefetch(millrace_file file, millrace_decomposition cells, int64_t record) {
  return guarded([&] { object_of(file).prefetch(object_of(cells), record_from(record)); });
}

millrace_status millrace_put(millrace_variable variable, millrace_type type, const void* values, size_t count,
                             const millrace_slab* slab) {
  return guarded([&] {
    if (type == MILLRACE_STRING) {
      object_of(variable).put(strings_from(values, count), slab_from(slab));
    } else {
      object_of(variable).put(input_from(type, values, count), slab_from(slab));
    }
  });
}

millrace_status millrace_put_all(millrace_variable variable, millrace_type type, const void* values,
                                 size_t count, const millrace_slab* slab) {
  return guarded([&] {
    if (type == MILLRACE_STRING) {
      object_of(variable).put_all(strings_from(values, count), slab_from(slab));
    } else {
      object_of(variable).put_all(input_from(type, values, count), slab_from(slab));
    }
  });
}

millrace_status millrace_get(millrace_variable variable, millrace_type type, void* values, size_t count,
                             const millrace_slab* slab) {
  return guarded([&] { object_of(variable).get(output_from(type, values, count), slab_from(slab)); });
}

millrace_status millrace_get_all(millrace_variable variable, millrace_type type, void* values, size_t count,
                                 const millrace_slab* slab) {
  return guarded([&] { object_of(variable).get_all(output_from(type, values, count), slab_from(slab)); });
}

millrace_status millrace_get_strings(millrace_variable variable, char*** strings, size_t* count,
                                     const millrace_slab* slab) {
  return guarded([&] {
    require(strings, "strings");
    deliver_strings(object_of(variable).get_strings(slab_from(slab)), *strings, count);
  });
}

millrace_status millrace_get_strings_all(millrace_variable variable, char*** strings, size_t* count,
                                         const millrace_slab* slab) {
  return guarded([&] {
    require(strings, "strings");
    deliver_strings(object_of(variable).get_strings_all(slab_from(slab)), *strings, count);
  });
}

millrace_status millrace_count(millrace_variable variable, const millrace_slab* slab, size_t* count) {
  return guarded([&] { *given(count, "count") = object_of(variable).count(slab_from(slab)); });
}
