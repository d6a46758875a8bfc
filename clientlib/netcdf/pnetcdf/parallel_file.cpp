#include "clientlib/netcdf/pnetcdf/parallel_file.hpp"

#include <cstring>

#include "clientlib/core/internal.hpp"
#include "proto/base/errors.hpp"

namespace millrace::netcdf {
namespace {

// A netCDF-4 file looks like CDF-5, which has all its types but strings.
Opening outline_opening(Opening opening, const std::optional<File>& stored) {
  if (stored) {
    opening.mode =
        creation_mode(is_netcdf4(stored->format()) ? Format::cdf5 : stored->format()) & ~NC_CLASSIC_MODEL;
  }
  return opening;
}

}  // namespace

ParallelFile::ParallelFile(Job& job, std::filesystem::path path, const Opening& opening,
                           std::optional<File> stored)
    : job_(job),
      path_(std::move(path)),
      given_path_(opening.path),
      outline_(job.ranks(), outline_opening(opening, stored)),
      is_writable_(opening.is_new || (opening.mode & NC_WRITE) != 0),
      is_defining_(opening.is_new),
      name_(path_, !opening.is_new, {}) {
  options_.format = outline_.format();
  options_.clobber = (opening.mode & NC_NOCLOBBER) == 0;
  options_.hints = job_.ranks().striping_in(opening.info);
  if (stored) {
    try {
      require(stored->groups().empty(), NC_ENOTNC);
      outline_.take_up(*stored, opening.mode, opening.info);
      mirror_.emplace(std::move(*stored), outline_.group(), options_.format, job_.has_several_ranks());
      mirror_->take_up_definitions();
    } catch (...) {
      (mirror_ ? mirror_->file() : *stored).close();
      throw;
    }
  }
}

void ParallelFile::catch_up(bool has_additions) {
  job_.writer().flush();
  if (!mirror_) {
    mirror_.emplace(job_.create(path_, options_), outline_.group(), options_.format,
                    job_.has_several_ranks());
  }
  try {
    mirror_->catch_up(has_additions, std::exchange(changed_, {}));
  } catch (const Unserved& unserved) {
    proto::fail(ErrorCode::unsupported, "cannot store '", path_.string(), "' ", unserved.reason,
                unserved.cause.empty() ? "" : ": ", unserved.cause, "; run the model without --intercept");
  }
}

// After independent puts, each rank knows only of its own records.
void ParallelFile::share_records() {
  if (!is_independent_ || !is_writable_) {
    return;
  }
  int dimid = -1;
  check(outline_.call("ncmpi_inq_unlimdim", &dimid));
  Mirror::MirroredDimension* const records = mirror_->dimension(dimid);
  std::vector<Tally> most{{.largest = records != nullptr ? records->length : 0}};
  job_.combine(most);
  for (int varid = 0; most[0].largest > 0 && mirror_->variable(varid) != nullptr; ++varid) {
    const Mirror::MirroredVariable& variable = *mirror_->variable(varid);
    if (const std::size_t rank = variable.definition.dimensions.size();
        rank > 0 && variable.definition.dimensions[0] == dimid) {
      Slab last{.start = std::vector<int>(rank), .count = std::vector<int>(rank, 1)};
      last.start[0] = static_cast<std::int64_t>(most[0].largest - 1);
      job_.writer().flush();
      detail::Internal::lengthen(variable.handle, last);
      records->length = most[0].largest;
      return;
    }
  }
}

int ParallelFile::redef() noexcept {
  return status_of([&] {
    check(outline_.call("ncmpi_redef"));
    is_defining_ = true;
    share_records();
    catch_up(false);  // an abort gives up only what follows
  });
}

int ParallelFile::enddef(Offset header_room, Offset alignment, Offset record_room,
                         Offset record_alignment) noexcept {
  return status_of([&] {
    outline_.end_definitions(header_room, alignment, record_room, record_alignment);
    is_defining_ = is_independent_ = false;
    options_.header_reserve = std::max<std::uint64_t>(options_.header_reserve, header_room);
    job_.meet();
    catch_up(true);
  });
}

int ParallelFile::set_independent(bool is_independent) noexcept {
  return status_of([&] {
    check(outline_.call(is_independent ? "ncmpi_begin_indep_data" : "ncmpi_end_indep_data"));
    if (!is_independent) {
      share_records();
    }
    is_independent_ = is_independent;
  });
}

int ParallelFile::sync_numrecs() noexcept {
  return status_of([&] {
    check(outline_.call("ncmpi_sync_numrecs"));
    share_records();
  });
}

int ParallelFile::sync() noexcept {
  return status_of([&] {
    require(!is_defining_, NC_EINDEFINE);
    if (is_writable_) {
      share_records();
      catch_up(false);
      job_.sync(mirror_->file());
      name_.note_sync();
    }
  });
}

// PnetCDF cancels the requests that are left.
void ParallelFile::close() {
  const int status = is_defining_ ? enddef(0, 0, 0, 0) : NC_NOERR;
  if (status == NC_NOERR && is_writable_) {
    share_records();
    catch_up(false);
  }
  if (mirror_) {
    is_writable_ ? job_.close(mirror_->file()) : mirror_->file().abandon();
  }
  check(status);
  require(posted_.size() == 0, pnetcdf_status::pending);
}

void ParallelFile::abort() {
  posted_ = {};
  if (!is_defining_) {
    close();
  } else if (mirror_) {
    job_.close(mirror_->file());
  }
}

// MPI may have ended, so only the server brings the ranks together.
void ParallelFile::close_at_exit() {
  if (mirror_) {
    is_defining_ || !is_writable_ ? job_.writer().flush() : catch_up(false);
    mirror_->file().close();
  }
}

bool ParallelFile::can_hand_over() {
  return !job_.any(!mirror_ || is_defining_ || posted_.size() > 0 || is_netcdf4(mirror_->file().format()));
}

void ParallelFile::hand_over() {
  share_records();
  catch_up(false);
  mirror_->file().close();
  const int model_id = id();
  outline_.give_way_to(path_, job_.ranks());
  if (is_independent_) {
    outline_.library().must("ncmpi_begin_indep_data", model_id);
  }
  if (posted_.has_buffer()) {
    outline_.library().must("ncmpi_buffer_attach", model_id, posted_.attached());
  }
  if (job_.is_first_rank()) {
    note_served(proto::pnetcdf, -1);
    note_unserved(proto::pnetcdf, reason::open_twice);
  }
}

std::vector<bool>& ParallelFile::unfilled() {
  unfilled_.resize(count_variables(outline_.group()), fill_mode_ == NC_NOFILL);
  return unfilled_;
}

int ParallelFile::set_fill(int mode, int* former) noexcept {
  return status_of([&] {
    check(outline_.call("ncmpi_set_fill", mode == NC_FILL ? NC_NOFILL : mode, nullptr));
    unfilled_.assign(unfilled().size(), mode == NC_NOFILL);
    const int before = std::exchange(fill_mode_, mode);
    if (former != nullptr) {
      *former = before;
    }
  });
}

int ParallelFile::def_var_fill(int varid, int no_fill, const void* fill) noexcept {
  return status_of([&] {
    const int status = outline_.call("ncmpi_def_var_fill", varid, no_fill, fill);
    outline_.call("ncmpi_def_var_fill", varid, 1, nullptr);
    check(status);
    unfilled()[varid] = no_fill != 0;
    note_attributes(varid);
  });
}

int ParallelFile::inq_var_fill(int varid, int* no_fill, void* fill) noexcept {
  return status_of([&] {
    check(outline_.call("ncmpi_inq_var_fill", varid, no_fill, fill));
    if (no_fill != nullptr) {
      *no_fill = unfilled()[varid] ? 1 : 0;
    }
  });
}

int ParallelFile::inq_dim(int dimid, char* name, Offset* length) noexcept {
  return status_of([&] {
    check(outline_.call("ncmpi_inq_dim", dimid, name, length));
    if (const Mirror::MirroredDimension* const dimension = mirror_ ? mirror_->dimension(dimid) : nullptr;
        dimension != nullptr && length != nullptr) {
      *length = static_cast<Offset>(dimension->length);
    }
  });
}

int ParallelFile::inq_path(int* length, char* path) noexcept {
  if (length != nullptr) {
    *length = static_cast<int>(given_path_.size());
  }
  if (path != nullptr) {
    std::memcpy(path, given_path_.c_str(), given_path_.size() + 1);
  }
  return NC_NOERR;
}

void ParallelFile::note_attributes(int varid) noexcept {
  changed_.emplace(outline_.id(), varid);
}

void ParallelFile::note_name(bool of_variable, int id, const char* name) noexcept {
  if (mirror_) {
    of_variable ? mirror_->rename(mirror_->variable(id), name)
                : mirror_->rename(mirror_->dimension(id), name);
  }
}

}  // namespace millrace::netcdf
