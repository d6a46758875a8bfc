#include "server/storage/hdf5/metadata/inspection.hpp"

#include <array>
#include <cstring>
#include <limits>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/library/attributes.hpp"
#include "server/storage/hdf5/library/conventions.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

std::string variable_name(const std::string& path) {
  std::string name = path;
  const std::size_t leaf = name.rfind('/') + 1;
  if (std::string_view(name).substr(leaf).starts_with(non_coordinate_prefix)) {
    name.erase(leaf, non_coordinate_prefix.size());
  }
  return name.substr(1);
}

void read_shapes(hid_t space, hid_t properties, StoredVariable& stored) {
  const int rank = check(H5Sget_simple_extent_ndims(space), "inspect", stored.path);
  std::array<hsize_t, H5S_MAX_RANK> first{};
  std::array<hsize_t, H5S_MAX_RANK> second{};
  check(H5Sget_simple_extent_dims(space, first.data(), second.data()), "inspect", stored.path);
  stored.extent.assign(first.begin(), first.begin() + rank);
  stored.limit.assign(second.begin(), second.begin() + rank);
  if (H5Pget_layout(properties) == H5D_CHUNKED) {
    check(H5Pget_chunk(properties, rank, first.data()), "inspect", stored.path);
    stored.chunks.assign(first.begin(), first.begin() + rank);
  }
}

// Sets `compression` from the filters. Returns whether it describes all of them exactly.
bool read_filters(hid_t properties, int count, Compression& compression) {
  bool shuffled = false;
  bool plain = true;
  for (int i = 0; i < count; ++i) {
    unsigned flags = 0;
    unsigned level = 0;
    std::size_t values = 1;
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, static_cast<unsigned>(i), &flags, &values, &level, 0, nullptr, nullptr);
    if (filter == H5Z_FILTER_SHUFFLE && i == 0) {
      shuffled = true;
    } else if (filter == H5Z_FILTER_DEFLATE || filter == zstd_filter) {
      const bool deflates = filter == H5Z_FILTER_DEFLATE;
      compression = {.codec = deflates ? Codec::deflate : Codec::zstd,
                     .level = std::clamp(static_cast<int>(level), 1, deflates ? 9 : 22),
                     .shuffle = shuffled};
      plain = plain && i == count - 1;
    } else {
      plain = false;
    }
  }
  return plain && compression.codec != Codec::none;
}

void note_other_filters(hid_t properties, const std::string& owner, std::vector<std::string>& omissions) {
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    std::array<char, 64> name{};
    unsigned flags = 0;
    std::size_t values = 0;
    const H5Z_filter_t filter = H5Pget_filter2(properties, static_cast<unsigned>(i), &flags, &values, nullptr,
                                               name.size() - 1, name.data(), nullptr);
    if (filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_DEFLATE && filter != zstd_filter) {
      omissions.push_back(proto::concat("the filter '", name.data(), "' (", filter, ") of ", owner));
    }
  }
}

// HDF5 can be told to leave the chunks at a dataset's edge unfiltered, and their filter masks do not say so.
bool filters_edge_chunks(hid_t properties) {
  unsigned options = 0;
  return H5Pget_chunk_opts(properties, &options) >= 0 &&
         (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0;
}

int keep_bits_of(const proto::Variable& variable) {
  const proto::Attribute* mark = proto::find_attribute(variable.attributes, keep_bits_attribute);
  std::int32_t bits = 0;
  if (mark != nullptr && mark->type == Type::int32 && mark->bytes.size() == sizeof bits) {
    std::memcpy(&bits, mark->bytes.data(), sizeof bits);
  }
  const int digits = variable.type == Type::float32   ? std::numeric_limits<float>::digits
                     : variable.type == Type::float64 ? std::numeric_limits<double>::digits
                                                      : 0;
  return bits > 0 && bits < digits ? bits : 0;
}

bool fills_as_netcdf_does(hid_t properties, hid_t memory, const std::string& fill) {
  H5D_fill_time_t when = H5D_FILL_TIME_NEVER;
  H5D_fill_value_t kind = H5D_FILL_VALUE_UNDEFINED;
  std::string value(fill.size(), '\0');
  return H5Pget_fill_time(properties, &when) >= 0 && when != H5D_FILL_TIME_NEVER &&
         H5Pfill_value_defined(properties, &kind) >= 0 && kind == H5D_FILL_VALUE_USER_DEFINED &&
         H5Pget_fill_value(properties, memory, value.data()) >= 0 && value == fill;
}

// Serial netCDF-C and h5py leave a chunked dataset to be allocated as it is written.
bool is_allocated_ahead(hid_t dataset, hid_t properties, StoredVariable& stored) {
  if (H5Pget_layout(properties) == H5D_CONTIGUOUS) {
    stored.offset = contiguous_offset(dataset, stored.path);
    return stored.offset != 0;
  }
  H5D_alloc_time_t when = H5D_ALLOC_TIME_INCR;
  return !stored.chunks.empty() && H5Pget_alloc_time(properties, &when) >= 0 && when == H5D_ALLOC_TIME_EARLY;
}

void read_storage(hid_t dataset, hid_t type, hid_t properties, Inspected& found) {
  auto& [variable, stored, omissions] = found;
  variable.encoding = {.chunks = stored.chunks, .keep_bits = keep_bits_of(variable)};
  stored.fill = proto::fill_value(variable);
  stored.fills_itself = true;
  const int filters = check(H5Pget_nfilters(properties), "inspect", stored.path);
  stored.plain = filters == 0 && variable.unsupported.empty() && H5Tis_variable_str(type) <= 0;
  if (variable.unsupported.empty() && variable.type != Type::string) {
    const Handle memory = memory_type(variable.type, type);
    const bool native = size_of(variable.type) == 1 || H5Tequal(memory, type) > 0;
    stored.uses_our_codec = read_filters(properties, filters, variable.encoding.compression) && native &&
                            filters_edge_chunks(properties);
    stored.stored_as_in_memory = filters == 0 && native;
    stored.preallocated = is_allocated_ahead(dataset, properties, stored) && filters == 0;
    stored.fills_itself = fills_as_netcdf_does(properties, memory, stored.fill);
    stored.sparse =
        stored.stored_as_in_memory && !stored.chunks.empty() && !stored.preallocated && stored.fills_itself;
  }
  stored.encoding = variable.encoding;
}

}  // namespace

// H5Dget_offset adds the size of a user block even to the undefined address.
std::uint64_t contiguous_offset(hid_t dataset, const std::string& path) {
  H5D_space_status_t status = H5D_SPACE_STATUS_ERROR;
  check(H5Dget_space_status(dataset, &status), "inspect", path);
  const haddr_t offset = status == H5D_SPACE_STATUS_ALLOCATED ? H5Dget_offset(dataset) : HADDR_UNDEF;
  return offset == HADDR_UNDEF ? 0 : offset;
}

std::vector<proto::Attribute> inspect_attributes(hid_t object, hid_t properties, const std::string& owner,
                                                 StoredAttributes& stored,
                                                 std::vector<std::string>& omissions) {
  unsigned order = 0;
  check(H5Pget_attr_creation_order(properties, &order), "inspect an object");
  std::vector<std::string> unsupported;
  std::vector<proto::Attribute> attributes = Attributes(object).read_visible(unsupported);
  stored = {.outlines = outlines_of(attributes), .ordered = (order & H5P_CRT_ORDER_TRACKED) != 0};
  for (const std::string& name : unsupported) {
    omissions.push_back(
        proto::concat("the attribute '", name, "' of ", owner, ", whose type is not supported"));
  }
  return attributes;
}

Inspected inspect_dataset(hid_t dataset, const std::string& path) {
  const Handle type(H5Dget_type(dataset), "inspect", path);
  const Handle space(H5Dget_space(dataset), "inspect", path);
  const Handle properties(H5Dget_create_plist(dataset), "inspect", path);
  Classified kind = classify(type);
  if (H5Sget_simple_extent_type(space) == H5S_NULL) {
    kind.unsupported = "null dataspace";
  }
  // The values of these two kinds lie in other files, which the user did not ask for and which may be outside
  // the server's root.
  if (H5Pget_layout(properties) == H5D_VIRTUAL) {
    kind.unsupported = "virtual dataset";
  } else if (H5Pget_external_count(properties) > 0) {
    kind.unsupported = "external storage";
  }
  Inspected found{
      .variable = {.name = variable_name(path), .type = kind.type, .unsupported = kind.unsupported},
      .stored = {.path = path}};
  const std::string owner = "the variable '" + found.variable.name + "'";
  found.variable.attributes =
      inspect_attributes(dataset, properties, owner, found.stored.attributes, found.omissions);
  note_other_filters(properties, owner, found.omissions);
  found.variable.written = true;
  read_shapes(space, properties, found.stored);
  read_storage(dataset, type, properties, found);
  return found;
}

}  // namespace millrace::server::hdf5
