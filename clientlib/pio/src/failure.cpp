#include "failure.hpp"

#include <cerrno>
#include <map>
#include <system_error>

#include "millrace/types.hpp"

// Null unless the program itself has netCDF.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* nc_strerror(int status);

namespace millrace::pio {
namespace {

constexpr int last_netcdf_status = -199;
constexpr int disagreement_status = -250;  // PnetCDF's NC_EMULTIDEFINE

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid:
      return PIO_EINVAL;
    case ErrorCode::not_found:
      return ENOENT;
    case ErrorCode::exists:
      return PIO_ENAMEINUSE;
    case ErrorCode::bounds:
      return PIO_EEDGE;
    case ErrorCode::range:
      return PIO_ERANGE;
    case ErrorCode::unsupported:
      return PIO_ENOTNC4;
    case ErrorCode::denied:
      return EACCES;
    case ErrorCode::bad_file:
      return PIO_ENOTNC;
    case ErrorCode::disagreement:
      return disagreement_status;
    case ErrorCode::storage:
    case ErrorCode::connection:
      break;
  }
  return PIO_EIO;
}

}  // namespace

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {status_of(error.code()), error.what()};
  } catch (const std::system_error& error) {
    return {error.code().value(), error.what()};
  } catch (const std::bad_alloc& error) {
    return {PIO_ENOMEM, error.what()};
  } catch (const std::exception& error) {
    return {PIO_EINVAL, error.what()};
  }
}

std::string meaning_of(int status) {
  static const auto& meanings = *new std::map<int, const char*>{
      {PIO_NOERR, "No error"},
      {PIO_EBADID, "The id stands for nothing that is open"},
      {PIO_EEXIST, "The file exists and may not be replaced"},
      {PIO_EINVAL, "An argument is wrong"},
      {PIO_EPERM, "Only reading is allowed"},
      {PIO_ENOTINDEFINE, "The call needs define mode"},
      {PIO_EINDEFINE, "The file is in define mode"},
      {PIO_EINVALCOORDS, "The start lies outside the variable"},
      {PIO_ENAMEINUSE, "The name is taken"},
      {PIO_ENOTATT, "No such attribute"},
      {PIO_EBADTYPE, "The type cannot be used here"},
      {PIO_EBADDIM, "No such dimension"},
      {PIO_ENOTVAR, "No such variable"},
      {PIO_ENOTNC, "The file is not netCDF, or is damaged"},
      {PIO_EUNLIMIT, "The format has one unlimited dimension at most"},
      {PIO_ECHAR, "Text and numbers do not convert"},
      {PIO_EEDGE, "The values pass the end of the variable"},
      {PIO_ESTRIDE, "A stride is below 1"},
      {PIO_ERANGE, "A value does not fit its type"},
      {PIO_ENOMEM, "Out of memory"},
      {PIO_EDIMSIZE, "A dimension cannot have this length"},
      {PIO_EIO, "The storage or the server failed"},
      {PIO_ENOTNC4, "The file's format cannot hold this"},
      {PIO_ENOTBUILT, "Millrace does not offer this"},
      {PIO_ENOFILTER, "Millrace does not write with this filter"},
      {PIO_EBADIOTYPE, "Bad IO type"},
      {PIO_EBADREARR, "No such rearranger"},
      {PIO_EVARDIMMISMATCH, "The variables differ in their dimensions"},
      {disagreement_status, "The ranks made different calls"},
  };
  if (status > 0) {
    return std::generic_category().message(status);
  }
  if (status < 0 && status >= last_netcdf_status && nc_strerror != nullptr) {
    return nc_strerror(status);
  }
  const auto found = meanings.find(status);
  return found == meanings.end() ? "Unknown status " + std::to_string(status) : found->second;
}

}  // namespace millrace::pio
