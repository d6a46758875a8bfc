#include "clientlib/netcdf/netcdf_c/served_file.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

namespace millrace::netcdf {
namespace {

constexpr int group_bits = 0xffff;

// No file can have this path, which netCDF-C removes when it gives an outline up.
std::string fresh_outline_path() {
  static std::uint64_t outlines = 0;
  return "/dev/null/millrace-" + std::to_string(++outlines);
}

// The outlines of the files that were closed last, which the model may open again.
struct ClosedOutline {
  const Job* job;
  std::filesystem::path path;
  int id;
};

std::deque<ClosedOutline>& closed_outlines() {
  static auto& all = *new std::deque<ClosedOutline>;
  return all;
}

std::optional<int> take_closed_outline(const Job& job, const std::filesystem::path& path) {
  const auto found = std::ranges::find_if(
      closed_outlines(), [&](const ClosedOutline& each) { return each.job == &job && each.path == path; });
  if (found == closed_outlines().end()) {
    return std::nullopt;
  }
  const int id = found->id;
  closed_outlines().erase(found);
  return id;
}

// Returns the bytes of the variables without records.
double check_servable(RealGroup root, Format format) {
  const std::vector<GroupDefinition> groups = groups_of(root, format);
  const std::vector<DimensionDefinition> dimensions = dimensions_of(groups, format);
  double bytes = 0;
  for (const GroupDefinition& group : groups) {
    int types = 0;
    group.real.must(&NC_Dispatch::inq_typeids, &types, nullptr);
    if (types > 0) {
      throw Unserved{.reason = reason::user_type};
    }
    for (int varid = 0; varid < count_variables(group.real); ++varid) {
      const VariableDefinition variable = variable_of(group.real, varid, format);
      options_for(variable);
      bytes += bytes_of(variable, dimensions);
    }
  }
  return bytes;
}

// netCDF-C opens an HDF5 file of other programs for writing only if it has the order of its objects.
bool is_from_netcdf(RealGroup root) {
  int is_netcdf = 0;
  return root.call(&NC_Dispatch::get_att, NC_GLOBAL, "_IsNetcdf4", &is_netcdf, NC_INT) == NC_NOERR &&
         is_netcdf != 0;
}

}  // namespace

bool has_closed_outline(const Job& job, const std::filesystem::path& path) {
  return std::ranges::any_of(
      closed_outlines(), [&](const ClosedOutline& each) { return each.job == &job && each.path == path; });
}

ServedFile::ServedFile(const RealLibrary& library, Job& job, std::filesystem::path path,
                       const Opening& opening)
    : library_(library),
      job_(job),
      path_(std::move(path)),
      mode_(opening.mode),
      is_new_(opening.is_new),
      is_parallel_(opening.is_parallel),
      is_defining_(opening.is_new) {
  if (!opening.is_new && (mode_ & NC_WRITE) == 0) {
    check(library_.calls.call("nc_open_par", opening.path, mode_, opening.comm, opening.info,
                              &real_ids_.emplace_back()));
    format_ = format_of(library_, real_ids_.front());
    table_ = library_.table_for(format_);
    is_handed_over_ = true;
    reader_.emplace(library_, job_, path_);
    return;
  }
  try {
    if (opening.is_new) {
      options_.hints = is_parallel_ ? job_.ranks().striping_in(opening.info) : options_.hints;
      make_outline(mode_ & ~NC_NOCLOBBER);
    } else if (!take_up_closed()) {
      take_up_existing();
    }
    name_.emplace(
        path_, !is_new_, is_parallel_ ? std::function<void()>() : [this] { hand_over(reason::name_used); });
  } catch (...) {
    if (mirror_) {
      mirror_->file().close();
    }
    if (!real_ids_.empty()) {
      library_.abort(real_ids_.front());
    }
    throw;
  }
}

ServedFile::~ServedFile() {
  if (!real_ids_.empty() && !is_handed_over_) {
    library_.abort(real_ids_.front());
  }
}

void ServedFile::make_outline(int mode) {
  int id = 0;
  check(library_.create(fresh_outline_path().c_str(), mode | NC_DISKLESS, 0, nullptr, &id));
  real_ids_ = {id};
  format_ = format_of(library_, id);
  table_ = library_.table_for(format_);
  if (!is_netcdf4(format_)) {
    real(0).must(&NC_Dispatch::set_fill, NC_NOFILL, nullptr);
  }
}

int ServedFile::open_in_library(int mode) const {
  int id = 0;
  check(is_parallel_ ? library_.calls.call("nc_open_par", path_.c_str(), mode, job_.ranks().comm(),
                                           job_.ranks().no_info(), &id)
                     : library_.open(path_.c_str(), mode, nullptr, &id));
  return id;
}

bool ServedFile::take_up_closed() {
  const std::optional<int> outline = take_closed_outline(job_, path_);
  std::optional<File> file = job_.any(!outline) ? std::nullopt : job_.reopen(path_);
  if (!file) {
    if (outline) {
      library_.abort(*outline);
    }
    return false;
  }
  real_ids_ = {outline.value()};
  format_ = format_of(library_, real_ids_.front());
  table_ = library_.table_for(format_);
  has_header_room_ = true;
  has_additions_ = false;
  set_fill(NC_FILL);
  mirror_.emplace(std::move(*file), real(0), format_, job_.has_several_ranks());
  mirror_->take_up_definitions();
  return true;
}

// The real library reads the definitions, so that the model gets the ids and the answers that it would give.
void ServedFile::take_up_existing() {
  const int id = open_in_library(NC_NOWRITE);
  {
    const std::unique_ptr<const int, std::function<void(const int*)>> closed(
        &id, [&](const int* each) { library_.close(*each); });
    const Format format = format_of(library_, id);
    const RealGroup stored{.table = library_.table_for(format), .id = id};
    int kind = 0;
    check(library_.inq_format_extended(id, &kind, nullptr));
    require((kind == NC_FORMATX_NC3 && !is_parallel_) || kind == NC_FORMATX_NC_HDF5, NC_ENOTNC);
    if (is_netcdf4(format) && !is_from_netcdf(stored)) {
      throw Unserved{.reason = reason::unusual};
    }
    check_servable(stored, format);
    make_outline(creation_mode(format));
    require(format_ == format, NC_ENOTNC);
    copy_definitions(stored, real(0), format);
  }
  end_outline_definitions();
  mirror_.emplace(job_.open(path_, Mode::append), real(0), format_, job_.has_several_ranks());
  mirror_->take_up_definitions();
  has_additions_ = false;
}

RealGroup ServedFile::real(int ncid) const {
  const std::size_t number = ncid & group_bits;
  require(number < real_ids_.size(), NC_EBADID);
  return {.table = table_, .id = real_ids_[number]};
}

int ServedFile::number_of(int real_id) {
  const auto number = std::ranges::find(real_ids_, real_id) - real_ids_.begin();
  if (number == std::ssize(real_ids_)) {
    real_ids_.push_back(real_id);
  }
  return static_cast<int>(number);
}

// The server reserves space for variables that netCDF-C would leave sparse. Storage is asked only for a large
// file.
void ServedFile::check_room(double bytes) {
  constexpr double least_doubtful_bytes = 1U << 30;
  std::error_code ignored;
  if (bytes >= least_doubtful_bytes &&
      job_.any(job_.is_first_rank() &&
               bytes > static_cast<double>(space(path_.parent_path(), ignored).available))) {
    throw Unserved{.reason = reason::too_large};
  }
}

void ServedFile::catch_up() {
  if (!has_additions_ && changed_.empty()) {
    return;
  }
  job_.writer().flush();
  if (!mirror_) {
    check_room(check_servable(real(0), format_));
    options_.format = format_;
    options_.clobber = (mode_ & NC_NOCLOBBER) == 0;
    mirror_.emplace(job_.create(path_, options_), real(0), format_, job_.has_several_ranks());
  }
  mirror_->catch_up(has_additions_, changed_);
  has_additions_ = false;
  changed_.clear();
}

// With room after its header, a classic outline has no need to move the values that it lacks.
void ServedFile::end_outline_definitions() {
  constexpr std::size_t header_room = 256U << 10;
  if (!is_netcdf4(format_)) {
    real(0).must(&NC_Dispatch::_enddef, has_header_room_ ? 0 : header_room, 1, 0, 1);
    has_header_room_ = true;
  }
}

void ServedFile::redef() {
  if (is_defining_) {
    require(format_ == Format::netcdf4, NC_EINDEFINE);
    return;
  }
  catch_up();  // an abort() gives up only what follows
  if (!is_netcdf4(format_)) {
    real(0).must(&NC_Dispatch::redef);
  }
  is_defining_ = true;
}

// If the outline refuses the definitions, as too large for the format, it stays in define mode.
void ServedFile::enddef(std::size_t header_reserve) {
  require(is_defining_, NC_ENOTINDEFINE);
  end_outline_definitions();
  options_.header_reserve = std::max<std::uint64_t>(options_.header_reserve, header_reserve);
  job_.meet();
  catch_up();
  is_defining_ = false;
}

void ServedFile::prepare_definition(bool is_growth) {
  if (is_netcdf4(format_) && !is_defining_ && is_growth) {
    require(format_ == Format::netcdf4, NC_ENOTINDEFINE);
    redef();
  }
}

void ServedFile::sync() {
  if (is_defining_) {
    require(format_ == Format::netcdf4, NC_EINDEFINE);
    enddef(0);
  }
  catch_up();
  job_.sync(mirror_->file());
  name_->note_sync();
}

void ServedFile::close() {
  try {
    if (is_defining_) {
      enddef(0);
    }
  } catch (const Status&) {
    abort();
    throw;
  }
  catch_up();
  job_.close(mirror_->file());
  if (const std::optional<int> earlier = take_closed_outline(job_, path_)) {
    library_.abort(*earlier);
  }
  closed_outlines().push_front({.job = &job_, .path = path_, .id = std::exchange(real_ids_, {}).front()});
  if (constexpr std::size_t most_kept = 8; closed_outlines().size() > most_kept) {
    library_.abort(closed_outlines().back().id);
    closed_outlines().pop_back();
  }
}

// MPI may have ended, so only the server brings the ranks together.
void ServedFile::close_at_exit() {
  if (mirror_) {
    job_.writer().flush();
    mirror_->file().close();
  }
  is_lost_ = true;
}

// One rank's own put must find nothing that all have yet to send.
void ServedFile::note_attributes(int ncid, int varid) {
  changed_.emplace(real(ncid).id, varid);
  if (is_parallel_ && !is_defining_) {
    catch_up();
  }
}

void ServedFile::set_collective(int ncid, int varid, bool is_collective) {
  collective_.erase({ncid, varid});
  if (is_collective && is_parallel_) {
    collective_.emplace(ncid, varid);
  }
}

void ServedFile::abort() {
  if (!is_defining_) {
    catch_up();
  }
  if (const std::optional<int> earlier = take_closed_outline(job_, path_)) {
    library_.abort(*earlier);
  }
  if (mirror_) {
    job_.close(mirror_->file());
  }
}

int ServedFile::set_fill(int mode) {
  require(mode == NC_FILL || mode == NC_NOFILL, NC_EINVAL);
  if (is_netcdf4(format_)) {
    real(0).must(&NC_Dispatch::set_fill, mode, nullptr);
  }
  for (int varid = 0; !is_netcdf4(format_) && varid < count_variables(real(0)); ++varid) {
    classic_no_fill_[varid] = mode == NC_NOFILL ? 1 : 0;
  }
  return std::exchange(fill_mode_, mode);
}

// Returns it in define mode. A rule may have stored it in another format than the model's.
RealGroup ServedFile::open_real_file() {
  int id = 0;
  if (!mirror_) {
    const int mode = mode_ | creation_mode(format_);
    check(is_parallel_ ? library_.calls.call("nc_create_par", path_.c_str(), mode, job_.ranks().comm(),
                                             job_.ranks().no_info(), &id)
                       : library_.create(path_.c_str(), mode, 0, nullptr, &id));
    return {.table = table_, .id = id};
  }
  job_.writer().flush();
  mirror_->file().close();
  mirror_.reset();
  id = open_in_library(NC_WRITE | (mode_ & NC_SHARE));
  const RealGroup stored{.table = library_.table_for(format_of(library_, id)), .id = id};
  stored.must(&NC_Dispatch::redef);
  return stored;
}

// Before release 1.12, parallel HDF5 cannot write to chunks that are allocated as they are written.
void ServedFile::check_can_hand_over() const {
  std::array<unsigned, 3> release{};
  if (is_parallel_ && mirror_ &&
      library_.calls.call("H5get_libversion", release.data(), &release[1], &release[2]) == 0 &&
      release < std::array{1U, 12U, 0U}) {
    throw Error(ErrorCode::unsupported,
                "the model's HDF5 is older than 1.12, and cannot go on in '" + path_.string() +
                    "' with a definition that Millrace does not carry out; make it before the first "
                    "nc_enddef, or run the model without --intercept");
  }
}

void ServedFile::hand_over(std::string_view reason) {
  check_can_hand_over();
  name_.reset();
  if (job_.is_first_rank()) {
    note_served(proto::netcdf_c, -1);
    note_unserved(proto::netcdf_c, reason);
  }
  const RealGroup outline = real(0);
  const std::vector<GroupDefinition> groups = groups_of(outline, format_);
  is_lost_ = true;
  const RealGroup stored = open_real_file();
  copy_definitions(outline, stored, format_);
  stored.must(&NC_Dispatch::set_fill, fill_mode_, nullptr);
  for (const auto& [varid, no_fill] : classic_no_fill_) {
    stored.call(&NC_Dispatch::def_var_fill, varid, no_fill,
                nullptr);  // netCDF-4 refuses it for stored variables
  }
  if (!is_defining_) {
    stored.must(&NC_Dispatch::_enddef, 0, 1, 0, 1);
  }
  const std::vector<GroupDefinition> copies = groups_of(stored, format_);
  for (int& id : real_ids_) {
    const auto group =
        std::ranges::find(groups, id, [](const GroupDefinition& each) { return each.real.id; });
    id = std::ranges::find(copies, group->path, &GroupDefinition::path)->real.id;
  }
  library_.abort(outline.id);
  table_ = stored.table;
  for (const auto& [ncid, varid] : collective_) {
    real(ncid).must(&NC_Dispatch::var_par_access, varid, collective_access);
  }
  is_lost_ = false;
  is_handed_over_ = true;
}

}  // namespace millrace::netcdf
