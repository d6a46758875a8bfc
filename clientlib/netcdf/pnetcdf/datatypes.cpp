#include "clientlib/netcdf/pnetcdf/datatypes.hpp"

#include <array>
#include <map>
#include <optional>
#include <string_view>

#include "clientlib/netcdf/pnetcdf/outline.hpp"

namespace millrace::netcdf {
namespace {

// How many integers, addresses and datatypes a datatype was made from.
std::array<int, 3> envelope_of(const Ranks& ranks, MpiHandle handle) {
  std::array<int, 3> counts{};
  int combiner = 0;
  ranks.mpi().must("MPI_Type_get_envelope", handle, counts.data(), &counts[1], &counts[2], &combiner);
  return counts;
}

Type basic_type_of(const Ranks& ranks, MpiHandle handle) {
  static const auto& by_name =
      *new std::map<std::string_view, nc_type>{{"MPI_CHAR", NC_CHAR},
                                               {"MPI_CHARACTER", NC_CHAR},
                                               {"MPI_SIGNED_CHAR", NC_BYTE},
                                               {"MPI_INTEGER1", NC_BYTE},
                                               {"MPI_BYTE", NC_BYTE},
                                               {"MPI_UNSIGNED_CHAR", NC_UBYTE},
                                               {"MPI_SHORT", NC_SHORT},
                                               {"MPI_INTEGER2", NC_SHORT},
                                               {"MPI_UNSIGNED_SHORT", NC_USHORT},
                                               {"MPI_INT", NC_INT},
                                               {"MPI_INTEGER", NC_INT},
                                               {"MPI_INTEGER4", NC_INT},
                                               {"MPI_UNSIGNED", NC_UINT},
                                               {"MPI_FLOAT", NC_FLOAT},
                                               {"MPI_REAL", NC_FLOAT},
                                               {"MPI_REAL4", NC_FLOAT},
                                               {"MPI_DOUBLE", NC_DOUBLE},
                                               {"MPI_DOUBLE_PRECISION", NC_DOUBLE},
                                               {"MPI_REAL8", NC_DOUBLE},
                                               {"MPI_LONG", NC_INT64},
                                               {"MPI_LONG_LONG", NC_INT64},
                                               {"MPI_LONG_LONG_INT", NC_INT64},
                                               {"MPI_INTEGER8", NC_INT64},
                                               {"MPI_UNSIGNED_LONG", NC_UINT64},
                                               {"MPI_UNSIGNED_LONG_LONG", NC_UINT64}};
  std::array<char, 1024> name{};
  int length = 0;
  ranks.mpi().must("MPI_Type_get_name", handle, name.data(), &length);
  const auto found = by_name.find(name.data());
  require(found != by_name.end(), pnetcdf_status::unknown_type);
  return static_cast<Type>(found->second);
}

Type element_type_of(const Ranks& ranks, MpiHandle handle) {
  const auto [integers, addresses, datatypes] = envelope_of(ranks, handle);
  if (datatypes == 0) {
    return basic_type_of(ranks, handle);
  }
  std::vector<MpiHandle> parts(datatypes);
  ranks.mpi().must("MPI_Type_get_contents", handle, integers, addresses, datatypes,
                   std::vector<int>(integers).data(), std::vector<std::ptrdiff_t>(addresses).data(),
                   parts.data());
  std::optional<Type> type;
  for (int i = 0; i < datatypes; ++i) {
    MpiHandle part = ranks.handle_in(parts.data(), i);
    const Type of_part = element_type_of(ranks, part);
    if (envelope_of(ranks, part)[2] > 0) {
      ranks.mpi().must("MPI_Type_free", &part);
    }
    require(type.value_or(of_part) == of_part, pnetcdf_status::several_types);
    type = of_part;
  }
  return type.value();
}

}  // namespace

Datatype::Datatype(const Ranks& ranks, MpiHandle handle)
    : ranks_(ranks),
      handle_(handle),
      is_basic_(envelope_of(ranks, handle)[2] == 0),
      element_type_(element_type_of(ranks, handle)) {
  Offset bytes = 0;
  ranks_.mpi().must("MPI_Type_size_x", handle, &bytes);
  bytes_ = bytes;
  if (!is_basic_) {
    ranks_.mpi().must("MPI_Type_dup", handle, &handle_);
    ranks_.mpi().must("MPI_Type_commit", &handle_);
  }
}

Datatype::~Datatype() {
  if (!is_basic_) {
    ranks_.mpi().call("MPI_Type_free", &handle_);
  }
}

int Datatype::packed_bytes(Offset count) const {
  require(count * bytes_ <= INT32_MAX, pnetcdf_status::overflow);
  return static_cast<int>(count * bytes_);
}

void Datatype::pack(const void* buffer, Offset count, std::byte* packed) const {
  int position = 0;
  ranks_.mpi().must("MPI_Pack", buffer, static_cast<int>(count), handle_, packed, packed_bytes(count),
                    &position, ranks_.comm());
}

void Datatype::unpack(const std::byte* packed, Offset count, void* buffer) const {
  int position = 0;
  ranks_.mpi().must("MPI_Unpack", packed, packed_bytes(count), &position, buffer, static_cast<int>(count),
                    handle_, ranks_.comm());
}

// Packs a buffer in which each byte holds a part of its own offset.
std::vector<std::uint64_t> Datatype::element_offsets() const {
  std::ptrdiff_t first = 0;
  std::ptrdiff_t extent = 0;
  ranks_.mpi().must("MPI_Type_get_true_extent", handle_, &first, &extent);
  std::vector<std::uint64_t> offsets(elements(), first);
  std::vector<std::byte> marked(extent);
  std::vector<std::byte> packed(bytes_);
  for (unsigned shift = 0; marked.size() >> shift > 0; shift += 8) {
    for (std::size_t at = 0; at < marked.size(); ++at) {
      marked[at] = static_cast<std::byte>(at >> shift);
    }
    pack(marked.data() - first, 1, packed.data());
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      offsets[i] += std::to_integer<std::uint64_t>(packed[i * size_of(element_type_)]) << shift;
    }
  }
  return offsets;
}

}  // namespace millrace::netcdf
