#include "server/steps/open_file.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "server/steps/job_paths.hpp"
#include "server/steps/regridded_writes.hpp"

namespace millrace::server {
namespace {

using namespace proto;
namespace fs = std::filesystem;

Slabs slabs_of(const Access& access) {
  Slabs slabs{.bounds = access.slab, .merged = access.merged};
  for (const Access& part : parts_of(access)) {
    slabs.parts.push_back({.slab = part.slab, .values = part.values});
  }
  return slabs;
}

void check_values(const Access& put, Type type) {
  const bool whole =
      type == Type::string ? put.values.ends_with('\0') : put.values.size() % size_of(type) == 0;
  if (!whole || count_elements(type, put.values) != element_count(put.slab.count)) {
    proto::fail(ErrorCode::invalid, "the values do not match the slab");
  }
}

}  // namespace

OpenFile::OpenFile(const StepContext& context, std::string job, FileId id, const Open& call)
    : context_(&context),
      status_{.job = std::move(job),
              .path = call.path,
              .id = context.status.files_opened + 1,
              .writable = call.mode != Mode::read},
      rotation_(index_of(id)),
      writable_(call.mode != Mode::read) {
  const PhaseTimer timed(Phase::open, call.path);
  try {
    context.confine(call.path);
    if (call.mode) {
      file_ = context.storage.open(call.path, *call.mode, call.options);
    } else {
      create(call.options);
    }
  } catch (const Error& error) {
    if (call.mode) {
      throw with_path(error);  // the ranks wait for this outcome, and the model may try another file
    }
    failure_ = with_path(error);
    status_.failed = true;
    creation_failed_ = true;
  }
  ++context.status.files_opened;
}

void OpenFile::create(FileOptions options) {
  if (options.make_directories) {
    context_->group.on_first([&] { make_directories(fs::path(path()).parent_path()); });
  }
  rule_ = AppliedRule::find(context_->settings.file_rules, path(), options);
  file_ = context_->storage.create(path(), options);
}

OpenFile::~OpenFile() {
  constexpr std::size_t most_remembered = 100;
  if (creation_failed_ && failure_thrown_) {
    return;
  }
  if (writable_) {
    ++(status_.stored ? context_->status.files_stored : context_->status.files_unfinished);
  }
  context_->closed.push_back(std::move(status_));
  if (context_->closed.size() > most_remembered) {
    context_->closed.pop_front();
  }
}

void OpenFile::count_written(PhaseTimer& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_written += bytes;
  context_->status.bytes_written += bytes;
}

void OpenFile::count_read(PhaseTimer& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_read += bytes;
  context_->status.bytes_read += bytes;
}

void OpenFile::report_failed_creation() {
  if (creation_failed_) {
    creation_failed_ = false;
    context_->report(status_.job, *failure_);
  }
}

Error OpenFile::with_path(const Error& error, const std::string& doing) const {
  const Error described = doing.empty() ? error : within(doing, error);
  const bool named =
      std::string_view(error.what()).find(fs::path(path()).filename().string()) != std::string::npos;
  return named ? described : within("'" + path() + "'", described);
}

void OpenFile::fail(const Error& error) {
  batch_.clear();
  batched_.clear();
  if (file_) {
    std::exchange(file_, nullptr)->abandon();
  }
  failure_ = error;
  failure_thrown_ = false;
  status_.failed = true;
  context_->report(status_.job, error);
}

template <class Change>
void OpenFile::try_change(Change change) {
  try {
    if (file_ && !writable_) {
      proto::fail(ErrorCode::denied, "the file is open for reading only");
    }
    if (file_) {
      change();
    }
  } catch (const Error& error) {
    fail(with_path(error));
  }
}

StoredFile& OpenFile::stored() const {
  if (!file_) {
    throw failure_.value_or(Error(ErrorCode::invalid, "'" + path() + "' is closed"));
  }
  return *file_;
}

const Schema& OpenFile::schema() const {
  return stored().schema();
}

void OpenFile::define(const Definition& definition) {
  try_change([&] {
    if (!rule_) {
      file_->define(definition);
      return;
    }
    try {
      file_->define(rule_->change(schema(), definition));
    } catch (const Error& error) {
      throw within("under the [[file]] rule for '" + rule_->match() + "'", error);
    }
  });
}

void OpenFile::decide_rounding() {
  if (!rule_ || !file_) {
    return;
  }
  const bool rounded_before = rule_->rounds();
  for (const Definition& change : rule_->decide_rounding(schema())) {
    try_change([&] { file_->define(change); });
  }
  if (rule_->rounds() && !rounded_before) {
    context_->note_rounded(path(), rule_->match());
  }
}

RecordTransfer OpenFile::checked_transfer(const StepCall& step_call, std::size_t place) const {
  const Transfer& transfer = step_call.transfer();
  const auto [variable, record] = transfer.record_at(place);
  const Type type = schema()[variable].type;
  if (transfer.type != type || !convertible(type, transfer.read_as.value_or(type))) {
    proto::fail(ErrorCode::invalid, "variable '", schema()[variable].name,
                "' is not of the type that the ranks take it for");
  }
  if (place > 0 && !step_call.run.route->whole()) {
    proto::fail(ErrorCode::invalid, "only whole records can be read together");
  }
  if (transfer.owner >= owners_of_whole_records(context_->group.size())) {
    proto::fail(ErrorCode::invalid, "aggregator ", transfer.owner, " cannot be given variable '",
                transfer.name, "'");
  }
  const bool has_record = place == 0 ? transfer.record.has_value() : schema().has_records(variable);
  return {.target = {.variable = variable,
                     .record = has_record ? std::optional(record) : std::nullopt,
                     .shape = step_call.run.route->shape()},
          .run = &step_call.run,
          .owner = transfer.owner,
          .values = nullptr,
          .place = place};
}

bool OpenFile::is_batched(VariableId variable) const {
  const auto first = batched_.lower_bound({variable, 0});
  return first != batched_.end() && first->first == variable;
}

// The writes of one batch have no order, and all see the same lengths of inner unlimited dimensions. So a
// second write of a record starts a new batch, and a variable with such a dimension is written alone.
void OpenFile::add_to_batch(RecordTransfer transfer, const std::function<std::string()>& describe) {
  const std::pair record(transfer.target.variable, transfer.target.record.value_or(0));
  const bool alone = schema().has_inner_unlimited(record.first);
  if (alone || batched_.contains(record)) {
    flush();
  }
  if (!file_) {
    return;
  }
  if (batch_.empty()) {
    first_in_batch_ = describe();
  }
  batch_.push_back(std::move(transfer));
  batched_.insert(record);
  if (alone) {
    flush();
  }
}

void OpenFile::write(const StepCall& step_call, std::shared_ptr<Weights> weights) {
  report_failed_creation();
  decide_rounding();
  const std::optional<Error>& overlap = step_call.run.route->overlap();
  if (overlap) {
    flush();
  }
  try_change([&] {
    RecordTransfer transfer = checked_transfer(step_call);
    if (overlap) {
      throw within("'" + path() + "': " + describe(step_call.call->request), *overlap);
    }
    if (weights) {
      regrid_with(std::move(weights), transfer, schema(), context_->group.size());
    }
    add_to_batch(std::move(transfer), [&] { return describe(step_call.call->request); });
  });
}

std::uint64_t OpenFile::write_batch(std::vector<RecordTransfer> batch) {
  const auto regridded =
      std::ranges::stable_partition(batch, [](const RecordTransfer& each) { return !each.weights; });
  const std::span<const RecordTransfer> plain(batch.begin(), regridded.begin());
  const std::uint64_t bytes = plain.empty() ? 0 : context_->exchange.write(*file_, plain, rotation_);
  return bytes + write_regridded(context_->exchange, *file_, {regridded.begin(), regridded.end()}, rotation_,
                                 partial_plane_);
}

void OpenFile::flush() {
  if (batch_.empty()) {
    return;
  }
  const std::size_t others = batch_.size() - 1;
  batched_.clear();
  PhaseTimer timed(Phase::write, path());
  try {
    count_written(timed, write_batch(std::exchange(batch_, {})));
  } catch (const Error& error) {
    fail(with_path(error, first_in_batch_ + (others > 0 ? concat(", and ", others, " more") : "")));
  }
}

void OpenFile::regrid_from(OpenFile& source, Weights& weights,
                           std::span<const RegridStored::Record> records) {
  report_failed_creation();
  decide_rounding();
  flush();
  PhaseTimer timed(Phase::write, path());
  try_change([&] {
    if (source.writable_) {
      proto::fail(ErrorCode::invalid, "it cannot be regridded from '", source.path(),
                  "', which is open for writing");
    }
    const RegriddedBytes bytes =
        regrid_stored(context_->exchange, source.stored(), *file_, weights, records, rotation_);
    count_written(timed, bytes.written);
    source.status_.bytes_read += bytes.read;
    context_->status.bytes_read += bytes.read;
  });
}

// The record that the put fills, if it fills exactly one.
std::optional<Target> OpenFile::whole_record(const Access& put) const {
  const Schema& known = schema();
  const Variable& variable = known[put.variable];
  const bool has_records = known.has_records(put.variable);
  const Shape record = known.record_shape(put.variable);
  Slab whole{.start = Shape(variable.dimensions.size()),
             .count = known.shape(put.variable),
             .stride = put.slab.stride};
  if (has_records && !put.slab.start.empty()) {
    whole.start.front() = put.slab.start.front();
    whole.count.front() = 1;
  }
  if (put.merged || put.slab != whole || put.bytes == 0 ||
      put.bytes != element_count(record) * size_of(variable.type) ||
      std::ranges::count(whole.stride, 1) != std::ssize(whole.start) ||
      whole.stride.size() != whole.start.size() || known.has_inner_unlimited(put.variable) ||
      !variable.unsupported.empty()) {
    return std::nullopt;
  }
  return Target{.variable = put.variable,
                .record = has_records ? std::optional(whole.start.front()) : std::nullopt,
                .shape = record};
}

void OpenFile::put(Access& access) {
  report_failed_creation();
  decide_rounding();
  std::optional<Target> target;
  try_change([&] { target = whole_record(access); });
  if (!target) {
    put_slab(access);
    return;
  }
  add_to_batch({.target = std::move(*target), .values = reinterpret_cast<std::byte*>(access.values.data())},
               [&] { return concat("put of ", schema()[access.variable].name, " by rank ", access.rank); });
}

void OpenFile::put_slab(const Access& access) {
  bool waits = is_batched(access.variable);
  try_change([&] { waits = waits || schema().has_inner_unlimited(access.variable); });
  if (waits) {
    flush();
  }
  PhaseTimer timed(Phase::write, path());
  try_change([&] {
    const Variable& variable = schema()[access.variable];
    try {
      std::uint64_t bytes = 0;
      context_->group.on_first([&] {
        for (const Access& part : parts_of(access)) {
          check_values(part, variable.type);
          bytes += part.values.size();
        }
      });
      file_->put_slabs(access.variable, slabs_of(access));
      count_written(timed, bytes);
    } catch (const Error& error) {
      throw within(
          concat("put of ", variable.name, " by rank ", access.rank, access.merged ? " and others" : ""),
          error);
    }
  });
}

void OpenFile::forbid_publishing(const Error& reason) {
  if (file_ && !reason_not_to_publish_) {
    reason_not_to_publish_ = reason;
    file_->withhold();
    status_.failed = true;
    context_->report(status_.job, reason);
  }
}

// Tells storage which record is likely to be read next: the next record of this variable if the previous read
// was of this variable too, and otherwise the same record of the next variable.
void OpenFile::advise_next(const Transfer& transfer, const Route& route) {
  const bool by_record = last_read_ == transfer.variable && transfer.record;
  last_read_ = transfer.variable;
  const auto variable = static_cast<VariableId>(index_of(transfer.variable) + (by_record ? 0 : 1));
  const std::uint64_t record = transfer.record.value_or(0) + (by_record ? 1 : 0);
  const Range share = route.whole() ? Range() : route.shares().share(context_->group.rank());
  const Schema& known = schema();
  if (!share.empty() && index_of(variable) < known.variables().size() &&
      known[variable].unsupported.empty() && known[variable].type != Type::string &&
      known[variable].written && known[variable].dimensions == known[transfer.variable].dimensions &&
      (!transfer.record || record < known.shape(variable).front())) {
    file_->read_ahead({.variable = variable, .record = record, .first = share.begin, .count = share.size()});
  }
}

void OpenFile::read_batch(std::span<const StepCall* const> step_calls) {
  PhaseTimer timed(Phase::read, path());
  StoredFile& file = stored();
  try {
    std::vector<RecordTransfer> batch;
    for (const StepCall* step_call : step_calls) {
      if (has_writer_ && step_call->transfer().ahead) {
        proto::fail(ErrorCode::denied, "it is not read ahead while it may change");
      }
      for (std::size_t place = 0; place < step_call->transfer().records(); ++place) {
        batch.push_back(checked_transfer(*step_call, place));
      }
    }
    count_read(timed, context_->exchange.read(file, batch, rotation_, !writable_ && !has_writer_));
  } catch (const Error& error) {
    throw with_path(error);
  }
  if (const StepCall& last = *step_calls.back(); last.run.is_last() && !last.transfer().ahead) {
    advise_next(last.transfer(), *last.run.route);
  }
}

// A batch that fails is read again call by call, so that each call gets its own error.
std::vector<OpenFile::ReadResult> OpenFile::read(std::span<const StepCall* const> step_calls) {
  flush();
  const auto failure_of = [&](std::span<const StepCall* const> some) -> std::optional<Error> {
    try {
      read_batch(some);
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    }
  };
  const std::optional<Error> failure = failure_of(step_calls);
  std::vector<ReadResult> results(step_calls.size());
  std::vector<std::uint64_t> out_of_range(step_calls.size());
  bool narrows = false;
  for (std::size_t i = 0; i < step_calls.size(); ++i) {
    results[i].failure = failure;
    if (failure && step_calls.size() > 1) {
      results[i].failure = failure_of(step_calls.subspan(i, 1));
    }
    const Transfer& transfer = step_calls[i]->transfer();
    if (!results[i].failure && !always_fits(transfer.type, transfer.read_as.value_or(transfer.type))) {
      narrows = true;
      for (const std::shared_ptr<Block>& block : step_calls[i]->run.blocks) {
        out_of_range[i] += block->count_out_of_range();
      }
    }
  }
  if (narrows) {
    context_->group.sum(out_of_range);
  }
  for (std::size_t i = 0; i < step_calls.size(); ++i) {
    results[i].out_of_range = out_of_range[i];
  }
  return results;
}

bool OpenFile::is_changed_by(const OpenFile& other) const {
  return !writable_ && other.writable_ && file_ && other.file_ &&
         file_->location() == other.file_->location();
}

std::string OpenFile::get(VariableId variable, const Slab& slab) {
  std::vector<std::string> values = get({.kind = Access::Kind::get, .variable = variable, .slab = slab});
  return values.empty() ? std::string() : std::move(values.front());
}

std::vector<std::string> OpenFile::get(const Access& access) {
  flush();
  PhaseTimer timed(Phase::read, path());
  StoredFile& file = stored();
  const auto check_sizes = [&] {
    const std::size_t width = std::max<std::size_t>(1, size_of(schema()[access.variable].type));
    for (const Access& part : parts_of(access)) {
      if (element_count(part.slab.count) > limits::frame_bytes / 2 / width) {
        proto::fail(ErrorCode::invalid, "one part of a get is beyond the limit of ", limits::frame_bytes / 2,
                    " bytes");
      }
    }
  };
  try {
    if (access.merged) {
      context_->group.together(check_sizes);
    } else {
      check_sizes();
    }
    std::vector<std::string> values = file.get_slabs(access.variable, slabs_of(access));
    for (const std::string& each : values) {
      count_read(timed, each.size());
    }
    return values;
  } catch (const Error& error) {
    throw with_path(error);
  }
}

void OpenFile::check() {
  flush();
  failure_thrown_ = failure_ || reason_not_to_publish_;
  stored();
  if (reason_not_to_publish_) {
    throw Error(*reason_not_to_publish_);
  }
}

void OpenFile::sync() {
  decide_rounding();
  flush();
  if (writable_) {
    const PhaseTimer timed(Phase::flush, path());
    try_change([&] { file_->sync(); });
  }
  check();
}

void OpenFile::close() {
  flush();
  if (!failure_thrown_) {
    report_failed_creation();
  }
  if (reason_not_to_publish_) {
    abandon();
    throw failure_.value_or(*reason_not_to_publish_);
  }
  stored();
  const PhaseTimer timed(Phase::flush, path());
  try {
    std::exchange(file_, nullptr)->close();
    status_.stored = writable_;
  } catch (const Error& error) {
    fail(with_path(error));
    throw with_path(error);
  }
}

std::optional<fs::path> OpenFile::abandon() {
  flush();
  if (!failure_thrown_) {
    report_failed_creation();
  }
  if (!file_) {
    return std::nullopt;
  }
  const PhaseTimer timed(Phase::flush, path());
  fs::path left = std::exchange(file_, nullptr)->abandon();
  return writable_ ? std::optional(std::move(left)) : std::nullopt;
}

}  // namespace millrace::server
