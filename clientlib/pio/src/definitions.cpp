// Dimensions and variables.
#include <algorithm>
#include <bit>

#include "clientlib/core/internal.hpp"
#include "tables.hpp"

namespace millrace::pio {
namespace {

// netCDF's numbers for the ways to store a variable.
constexpr int chunked = 0;
constexpr int contiguous = 1;
constexpr int native_order = 0;
constexpr int this_order = std::endian::native == std::endian::little ? 1 : 2;

void require_defining(PioFile& file) {
  file.begin_definition();
  require(file.defining, PIO_ENOTINDEFINE, file.path, " is not in define mode");
}

void require_netcdf4_file(const PioFile& file) {
  require(file.is_netcdf4(), PIO_ENOTNC4, file.path, " is not a netCDF-4 file");
}

int with_netcdf4(int ncid, int varid, const std::function<void(FileVariable&)>& body) {
  return with_file(ncid, [&](PioFile& file) {
    require_netcdf4_file(file);
    body(file.variable(varid));
  });
}

// netCDF never compresses a scalar, whatever was asked for.
void compress(Variable& variable, const Compression& compression) {
  if (!variable.dimensions().empty()) {
    variable.set_compression(compression);
  }
}

}  // namespace
}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_def_dim(int ncid, const char* name, PIO_Offset length, int* dimid) {
  return using_file(ncid, [&](PioFile& file) {
    const std::string_view checked = checked_name(name);
    require_defining(file);
    require(length >= 0, PIO_EDIMSIZE, file.path, ": dimension '", name, "' has length ", length);
    require(length != PIO_UNLIMITED || file.handle.format() == Format::netcdf4 ||
                file.handle.has_dimension(checked) ||
                std::ranges::none_of(file.dimensions, &Dimension::is_unlimited),
            PIO_EUNLIMIT, file.path, ": '", name, "' would be a second unlimited dimension");
    file.dimensions.push_back(length == PIO_UNLIMITED ? file.handle.add_dimension(checked, unlimited)
                                                      : file.handle.add_dimension(checked, length));
    answer(dimid, file.dimensions.back().id());
  });
}

int PIOc_inq_dim(int ncid, int dimid, char* name, PIO_Offset* length) {
  return with_file(ncid, [&](PioFile& file) {
    answer_name(name, file.dimension(dimid).name());
    answer(length, file.dimension(dimid).length());
  });
}

int PIOc_inq_dimid(int ncid, const char* name, int* dimid) {
  return with_file(ncid, [&](PioFile& file) {
    require(file.handle.has_dimension(checked_name(name)), PIO_EBADDIM, file.path, " has no dimension '",
            name, "'");
    answer(dimid, file.handle.dimension(name).id());
  });
}

int PIOc_inq_dimname(int ncid, int dimid, char* name) {
  return PIOc_inq_dim(ncid, dimid, name, nullptr);
}

int PIOc_inq_dimlen(int ncid, int dimid, PIO_Offset* length) {
  return PIOc_inq_dim(ncid, dimid, nullptr, length);
}

int PIOc_rename_dim(int ncid, int dimid, const char* name) {
  return using_file(ncid, [&](PioFile& file) {
    const Dimension& dimension = file.dimension(dimid);
    file.begin_definition();
    detail::Internal::rename(dimension, checked_name(name));
  });
}

int PIOc_rename_var(int ncid, int varid, const char* name) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    file.begin_definition();
    detail::Internal::rename(variable.handle, checked_name(name));
  });
}

int PIOc_def_var(int ncid, const char* name, nc_type type, int ndims, const int* dimids, int* varid) {
  return using_file(ncid, [&](PioFile& file) {
    const std::string_view checked = checked_name(name);
    require_defining(file);
    require(ndims == 0 || (ndims > 0 && dimids != nullptr), PIO_EINVAL, file.path, ": variable '", name,
            "' lacks its list of dimensions");
    std::vector<Dimension> dimensions;
    for (int d = 0; d < ndims; ++d) {
      dimensions.push_back(file.dimension(dimids[d]));
      require(d == 0 || !dimensions.back().is_unlimited(), PIO_EINVAL, file.path,
              ": only the slowest dimension of variable '", name, "' may be unlimited");
    }
    file.variables.push_back({.handle = file.handle.add_variable(checked, checked_type(type), dimensions),
                              .fills = file.fills,
                              .frame = -1,
                              .cache = file.system->cache});
    answer(varid, file.variables.back().handle.id());
  });
}

int PIOc_inq_var(int ncid, int varid, char* name, nc_type* type, int* ndims, int* dimids, int* natts) {
  return with_variable(ncid, varid, [&](PioFile&, FileVariable& variable) {
    const std::vector<Dimension> dimensions = variable.handle.dimensions();
    answer_name(name, variable.handle.name());
    answer(ndims, dimensions.size());
    answer(natts, variable.handle.attribute_names().size());
    if (dimids != nullptr) {
      std::ranges::transform(dimensions, dimids, &Dimension::id);
    }
    if (type != nullptr) {
      answer(type, variable.handle.type());
    }
  });
}

int PIOc_inq_varid(int ncid, const char* name, int* varid) {
  return with_file(ncid, [&](PioFile& file) {
    require(file.handle.has_variable(checked_name(name)), PIO_ENOTVAR, file.path, " has no variable '", name,
            "'");
    answer(varid, file.handle.variable(name).id());
  });
}

int PIOc_inq_varname(int ncid, int varid, char* name) {
  return PIOc_inq_var(ncid, varid, name, nullptr, nullptr, nullptr, nullptr);
}

int PIOc_inq_vartype(int ncid, int varid, nc_type* type) {
  return PIOc_inq_var(ncid, varid, nullptr, type, nullptr, nullptr, nullptr);
}

int PIOc_inq_varndims(int ncid, int varid, int* ndims) {
  return PIOc_inq_var(ncid, varid, nullptr, nullptr, ndims, nullptr, nullptr);
}

int PIOc_inq_vardimid(int ncid, int varid, int* dimids) {
  return PIOc_inq_var(ncid, varid, nullptr, nullptr, nullptr, dimids, nullptr);
}

int PIOc_inq_varnatts(int ncid, int varid, int* natts) {
  if (varid == PIO_GLOBAL) {
    return PIOc_inq_natts(ncid, natts);
  }
  return PIOc_inq_var(ncid, varid, nullptr, nullptr, nullptr, nullptr, natts);
}

int PIOc_def_var_chunking(int ncid, int varid, int storage, const PIO_Offset* chunks) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    require(storage == contiguous || (storage == chunked && chunks != nullptr), PIO_EINVAL, "variable '",
            variable.handle.name(), "' must be contiguous, or chunked with a list of lengths");
    const std::size_t count = storage == chunked ? variable.handle.dimensions().size() : 0;
    variable.handle.set_chunks(std::span(chunks, count));
  });
}

int PIOc_inq_var_chunking(int ncid, int varid, int* storage, PIO_Offset* chunks) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    const Extents lengths = variable.handle.chunks();
    answer(storage, lengths.empty() ? contiguous : chunked);
    if (chunks != nullptr) {
      std::ranges::copy(lengths, chunks);
    }
  });
}

int PIOc_def_var_deflate(int ncid, int varid, int shuffle, int deflate, int level) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    const bool compresses = deflate != 0 && level != 0;
    compress(variable.handle,
             compresses ? Compression{.codec = Codec::deflate, .level = level, .shuffle = shuffle != 0}
                        : Compression{});
  });
}

int PIOc_inq_var_deflate(int ncid, int varid, int* shuffle, int* deflate, int* level) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    const Compression compression = variable.handle.compression();
    answer(shuffle, compression.codec != Codec::none && compression.shuffle);
    answer(deflate, compression.codec == Codec::deflate);
    answer(level, compression.codec == Codec::deflate ? compression.level : 0);
  });
}

int PIOc_def_var_zstandard(int ncid, int varid, int level) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) { compress(variable.handle, zstd(level)); });
}

int PIOc_inq_var_zstandard(int ncid, int varid, int* zstandard, int* level) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    const Compression compression = variable.handle.compression();
    answer(zstandard, compression.codec == Codec::zstd);
    answer(level, compression.codec == Codec::zstd ? compression.level : 0);
  });
}

int PIOc_inq_filter_avail(int ncid, unsigned int id) {
  enum : unsigned { deflate_id = 1, shuffle_id = 2, zstandard_id = 32015 };
  const int status = with_file(ncid, require_netcdf4_file);
  const bool offered = id == deflate_id || id == shuffle_id || id == zstandard_id;
  return status == PIO_NOERR && !offered ? PIO_ENOFILTER : status;
}

int PIOc_def_var_quantize(int ncid, int varid, int method, int bits) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    require(method == PIO_NOQUANTIZE || method == PIO_QUANTIZE_BITROUND, PIO_ENOTBUILT, "variable '",
            variable.handle.name(), "': the only quantization that Millrace offers is PIO_QUANTIZE_BITROUND");
    variable.handle.set_keep_bits(method == PIO_NOQUANTIZE ? 0 : bits);
  });
}

int PIOc_inq_var_quantize(int ncid, int varid, int* method, int* bits) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    answer(method, variable.handle.keep_bits() == 0 ? PIO_NOQUANTIZE : PIO_QUANTIZE_BITROUND);
    answer(bits, variable.handle.keep_bits());
  });
}

int PIOc_def_var_endian(int ncid, int varid, int order) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    require(order == native_order || order == this_order, PIO_ENOTBUILT, "variable '", variable.handle.name(),
            "': Millrace stores netCDF-4 values in the machine's byte order only");
  });
}

int PIOc_inq_var_endian(int ncid, int varid, int* order) {
  return with_netcdf4(ncid, varid, [&](FileVariable&) { answer(order, this_order); });
}

int PIOc_set_var_chunk_cache(int ncid, int varid, PIO_Offset bytes, PIO_Offset slots, float preemption) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    variable.cache = {.bytes = bytes, .slots = slots, .preemption = preemption};
  });
}

int PIOc_get_var_chunk_cache(int ncid, int varid, PIO_Offset* bytes, PIO_Offset* slots, float* preemption) {
  return with_netcdf4(ncid, varid, [&](FileVariable& variable) {
    answer(bytes, variable.cache.bytes);
    answer(slots, variable.cache.slots);
    answer(preemption, variable.cache.preemption);
  });
}
