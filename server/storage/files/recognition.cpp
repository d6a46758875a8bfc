#include "server/storage/files/recognition.hpp"

#include <array>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";

constexpr std::array<std::pair<std::string_view, Format>, 3> classic_signatures{
    {{"CDF\x01", Format::cdf1}, {"CDF\x02", Format::cdf2}, {"CDF\x05", Format::cdf5}}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> mistaken_for_netcdf{
    {{"\x1f\x8b", "it is compressed with gzip"},
     {"GRIB", "it is GRIB"},
     {"\x0e\x03\x13\x01", "it is HDF4"},
     {"netcdf ", "it is CDL text, which ncgen turns into netCDF"}}};

// HDF5 lets a user block of 512, 1024, 2048... bytes come first.
bool is_hdf5(const Descriptor& file, std::string_view name) {
  const std::uint64_t size = file.size(name);
  for (std::uint64_t offset = 0; offset < size; offset = offset == 0 ? 512 : offset * 2) {
    if (file.read(offset, hdf5_signature.size(), name) == hdf5_signature) {
      return true;
    }
  }
  return false;
}

std::string_view why_not_netcdf(std::string_view start) {
  if (start.empty()) {
    return "it is empty";
  }
  if (start.front() == '\0' && (start.substr(1, 2) == "DF" || start.substr(1, 3) == "HDF")) {
    return "its writer neither synced nor closed it, so any of its values may be missing";
  }
  if (hdf5_signature.starts_with(start) || std::string_view("CDF").starts_with(start)) {
    return "it is truncated within its signature";
  }
  for (const auto& [signature, reason] : mistaken_for_netcdf) {
    if (start.starts_with(signature)) {
      return reason;
    }
  }
  return "it has neither a CDF nor an HDF5 signature";
}

}  // namespace

Format recognise_format(const Descriptor& file, std::string_view name) {
  const std::string start = file.read(0, hdf5_signature.size(), name);
  for (const auto& [signature, format] : classic_signatures) {
    if (start.starts_with(signature)) {
      return format;
    }
  }
  if (is_hdf5(file, name)) {
    return Format::netcdf4;
  }
  proto::fail(ErrorCode::bad_file, "'", name, "' is not a netCDF file: ", why_not_netcdf(start));
}

}  // namespace millrace::server
