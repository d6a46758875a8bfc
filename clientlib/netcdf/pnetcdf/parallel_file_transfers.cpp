// The puts and gets of a ParallelFile, with PnetCDF's checks in its order.
#include "clientlib/netcdf/pnetcdf/parallel_file.hpp"
#include "clientlib/netcdf/serving/collective.hpp"

namespace millrace::netcdf {
namespace {

using Action = PnetcdfCall::Action;

bool is_get(const PnetcdfCall& call) {
  return call.action == Action::get || call.action == Action::iget;
}

int first_of(int status, int later) {
  return status != NC_NOERR ? status : later;
}

}  // namespace

void ParallelFile::check_data_mode(bool is_collective) const {
  require(!is_defining_, NC_EINDEFINE);
  require(is_collective != is_independent_,
          is_collective ? pnetcdf_status::independent : pnetcdf_status::not_independent);
}

// A request may be posted in define mode, for a variable that the server has yet to hear of.
VariableDefinition ParallelFile::definition_of(int varid) {
  require(varid != NC_GLOBAL, NC_EGLOBAL);
  const Mirror::MirroredVariable* const variable = mirror_ ? mirror_->variable(varid) : nullptr;
  return variable != nullptr ? variable->definition : variable_of(outline_.group(), varid, options_.format);
}

Bounds ParallelFile::bounds_of(const VariableDefinition& variable, bool is_read) {
  Bounds bounds{.is_read = is_read};
  for (const int dimid : variable.dimensions) {
    const Mirror::MirroredDimension* const known = mirror_ ? mirror_->dimension(dimid) : nullptr;
    std::size_t length = known != nullptr ? known->length : 0;
    if (known == nullptr) {
      outline_.group().must(&NC_Dispatch::inq_dim, dimid, nullptr, &length);
    }
    bounds.has_records = bounds.has_records || (known != nullptr ? known->is_unlimited : length == 0);
    bounds.shape.push_back(static_cast<Offset>(length));
  }
  return bounds;
}

Parts ParallelFile::parts_of(const PnetcdfCall& call, int number, const VariableDefinition& variable,
                             bool is_read) {
  if (call.form == PnetcdfCall::Form::varn) {
    return recent_parts_.checked(call, bounds_of(variable, is_read));
  }
  if (call.form != PnetcdfCall::Form::vard) {
    return checked_parts(call, number, bounds_of(variable, is_read));
  }
  Offset bytes = 0;
  if (!job_.ranks().is_no_datatype(call.file_type)) {
    job_.ranks().mpi().must("MPI_Type_size_x", call.file_type, &bytes);
  }
  if (bytes == 0) {
    return {};
  }
  const Datatype file_type(job_.ranks(), call.file_type);
  require(file_type.element_type() == static_cast<Type>(variable.type), pnetcdf_status::type_mismatch);
  check(outline_.call("ncmpi_inq_recsize", &bytes));
  return checked_parts(file_type, bytes, bounds_of(variable, is_read));
}

// Returns nothing for a call that moves no value. A number that does not fit sets `status`.
std::optional<Posted> ParallelFile::prepare(const PnetcdfCall& call, int number, int& status) {
  const int varid = call.varids[number];
  const VariableDefinition variable = definition_of(varid);
  require(call.type == NC_NAT || (call.type == NC_CHAR) == (variable.type == NC_CHAR), NC_ECHAR);
  const bool is_buffered = call.action == Action::bput;
  if (is_buffered && call.parts != 0) {
    posted_.attached();
  }
  Parts parts = parts_of(call, number, variable, is_get(call));
  const Ranks& ranks = job_.ranks();
  if (parts.size() == 0 || (call.type == NC_NAT && call.buffer_counts[number] == 0 &&
                            !ranks.is_no_datatype(ranks.handle_in(call.datatypes, number)))) {
    return std::nullopt;
  }
  ModelBuffer buffer(ranks, call, number, static_cast<Type>(variable.type), parts, options_.format);
  if (is_get(call)) {
    buffer.before_get();
  } else {
    const auto fill = [&] {
      std::string bytes(size_of(static_cast<Type>(variable.type)), '\0');
      check(outline_.call("ncmpi_inq_var_fill", varid, nullptr, bytes.data()));
      return bytes;
    };
    status = first_of(status, buffer.before_put(fill, is_buffered));
  }
  return Posted{.varid = varid,
                .is_get = is_get(call),
                .is_buffered = is_buffered,
                .parts = std::move(parts),
                .buffer = std::move(buffer)};
}

void ParallelFile::finish(std::span<Posted> requests, bool is_collective) {
  carry_out(job_, mirror_.value(), requests, is_collective);
  for (const Posted& each : requests) {
    (each.is_get ? bytes_got_ : bytes_put_) += static_cast<Offset>(each.buffer.bytes());
  }
}

// A rank whose arguments are faulty still takes part in a collective call.
int ParallelFile::transfer(const PnetcdfCall& call) noexcept {
  return status_of([&] {
    int status = NC_NOERR;
    int id = PostedRequests::none;
    int& request = call.request != nullptr ? *call.request : id;
    request = PostedRequests::none;
    require(is_writable_ || is_get(call), NC_EPERM);
    if (call.action != Action::put && call.action != Action::get) {
      std::optional<Posted> posted = prepare(call, 0, status);
      request = posted ? posted_.add(std::move(*posted)) : PostedRequests::none;
      return status;
    }
    check_data_mode(call.is_collective);
    std::vector<Posted> requests;
    try {
      for (int number = 0; number < call.variables; ++number) {
        if (std::optional<Posted> each = prepare(call, number, status)) {
          requests.push_back(std::move(*each));
        }
      }
    } catch (...) {
      status = current_status();
      requests.clear();
    }
    finish(requests, call.is_collective);
    for (const Posted& each : requests) {
      status = first_of(status, each.status);
    }
    return status;
  });
}

int ParallelFile::wait(bool is_collective, int count, int* requests, int* statuses) noexcept {
  return status_of([&] {
    check_data_mode(is_collective);
    PostedRequests::Taken taken = posted_.take(count, requests, statuses);
    finish(taken.requests, is_collective);
    for (std::size_t i = 0; i < taken.requests.size(); ++i) {
      taken.status = first_of(taken.status, taken.requests[i].status);
      if (taken.statuses[i] != nullptr) {
        *taken.statuses[i] = taken.requests[i].status;
      }
    }
    return taken.status;
  });
}

int ParallelFile::cancel(int count, int* requests, int* statuses) noexcept {
  return status_of([&] { return posted_.take(count, requests, statuses).status; });
}

int ParallelFile::inq_nreqs(int* count) noexcept {
  return status_of([&] {
    require(count != nullptr, NC_EINVAL);
    *count = posted_.size();
  });
}

int ParallelFile::buffer_attach(Offset bytes) noexcept {
  return status_of([&] { posted_.attach(bytes); });
}

int ParallelFile::buffer_detach() noexcept {
  return status_of([&] { posted_.detach(); });
}

int ParallelFile::inq_buffer(Offset* used, Offset* size) noexcept {
  return status_of([&] {
    const Offset attached = posted_.attached();
    require(used != nullptr || size != nullptr, NC_EINVAL);
    *(used != nullptr ? used : size) = used != nullptr ? posted_.used() : attached;
  });
}

int ParallelFile::fill_var_rec(int varid, Offset record) noexcept {
  return status_of([&] {
    require(is_writable_, NC_EPERM);
    require(!is_defining_, NC_EINDEFINE);
    require(bounds_of(definition_of(varid), false).has_records, pnetcdf_status::not_of_records);
    require(!unfilled()[varid] || outline_.call("ncmpi_inq_attid", varid, "_FillValue", nullptr) == NC_NOERR,
            pnetcdf_status::not_filled);
    require(record >= 0 && record < INT32_MAX, NC_EINVALCOORDS);
    share_records();
    fill_together(job_, mirror_.value(), *mirror_->variable(varid), record);
  });
}

}  // namespace millrace::netcdf
