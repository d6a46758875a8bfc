#include "server/steps/files/open_file.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/steps/files/regridded_writes.hpp"
#include "server/steps/job_paths.hpp"

namespace millrace::server {
namespace {

using namespace proto;
namespace fs = std::filesystem;

void check_values(const Access& put, Type type) {
  const bool whole =
      type == Type::string ? put.values.ends_with('\0') : put.values.size() % size_of(type) == 0;
  if (!whole || count_elements(type, put.values) != element_count(put.slab.count)) {
    proto::fail(ErrorCode::invalid, "the values do not match the slab");
  }
}

}  // namespace

Slabs OpenFile::slabs_of(const Access& access) {
  Slabs slabs{.bounds = access.slab, .merged = access.merged};
  for (const Access& part : parts_of(access)) {
    slabs.parts.push_back({.slab = part.slab, .values = part.values});
  }
  return slabs;
}

OpenFile::OpenFile(const StepContext& context, std::string job, FileId id, const Open& call,
                   const std::optional<Error>& failed_close)
    : context_(&context),
      status_{.job = std::move(job),
              .path = call.path,
              .id = context.status.files_opened + 1,
              .writable = call.mode != Mode::read},
      rotation_(index_of(id)),
      writable_(call.mode != Mode::read),
      options_(call.options) {
  const PhaseTimer timed(Phase::open, call.path);
  try {
    if (failed_close && writable_) {
      throw halting_error(*failed_close);
    }
    context.check_path(call.path, call.directory);
    if (call.mode) {
      open(call);
    } else {
      create(call.options);
    }
  } catch (const Error& error) {
    if (call.mode && !call.assumed) {
      throw with_path(error);  // the ranks wait for this outcome, and the model may try another file
    }
    failure_ = with_path(error);
    status_.failed = true;
    creation_failed_ = true;
  }
  ++context.status.files_opened;
}

void OpenFile::open(const Open& call) {
  file_ = context_->storage.open(call.path, *call.mode, call.options);
  if (call.assumed && *call.assumed != outline(schema())) {
    std::exchange(file_, nullptr)->abandon();
    proto::fail(ErrorCode::bad_file, "'", path(),
                "' was changed by another program just as the model opened it again");
  }
}

Error OpenFile::halting_error(const Error& failed_close) const {
  return {ErrorCode::storage,
          concat("'", path(), "' is not stored, because earlier output has failed: ", failed_close.what())};
}

void OpenFile::halt(const Error& failed_close) {
  if (file_ && writable_) {
    fail(halting_error(failed_close));
  }
}

void OpenFile::create(FileOptions options) {
  if (options.make_directories) {
    context_->group.on_first([&] { make_directories(fs::path(path()).parent_path(), options.umask); });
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
  Target target{.variable = variable, .shape = step_call.run.route->shape(), .slab = transfer.slab};
  if (schema().has_records(variable)) {
    target.record = place == 0 ? transfer.record : record;
  } else if (place == 0 ? transfer.record.has_value()
                        : element_count(target.shape) < element_count(schema().shape(variable))) {
    target.slab = slab_at_index(schema().shape(variable), record);
  }
  if (target.slab) {
    schema().check_region(variable, *target.slab, target.shape, !transfer.read_as);
  }
  return {.target = std::move(target),
          .run = &step_call.run,
          .owner = transfer.owner,
          .values = nullptr,
          .place = place};
}

// The writes of one batch have no order, and all see the same lengths of inner unlimited dimensions. So a
// write that may overlap an earlier one starts a new batch, and a variable with such a dimension is written
// alone.
void OpenFile::add_to_batch(RecordTransfer transfer, const std::function<std::string()>& describe) {
  const VariableId variable = transfer.target.variable;
  const bool alone = schema().has_inner_unlimited(variable);
  const Range hull = alone ? Range() : transfer.target.region(schema()).hull();
  if (alone || !batched_[variable].within(hull).empty()) {
    end_batch();
  }
  if (!file_) {
    return;
  }
  if (batch_.empty()) {
    first_in_batch_ = describe();
  }
  batch_.push_back(std::move(transfer));
  batched_[variable].insert(hull);
  if (alone) {
    end_batch();
  }
}

void OpenFile::write(const StepCall& step_call, std::shared_ptr<Weights> weights) {
  report_failed_creation();
  decide_rounding();
  const std::optional<Error>& overlap = step_call.run.route->overlap();
  if (overlap) {
    end_batch();
  }
  try_change([&] {
    RecordTransfer transfer = checked_transfer(step_call);
    if (overlap) {
      throw within("'" + path() + "': " + describe(step_call.call->request), *overlap);
    }
    if (weights && transfer.target.slab) {
      proto::fail(ErrorCode::invalid, "only whole records are regridded");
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

void OpenFile::end_batch() {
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
  end_batch();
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

RecordTransfer OpenFile::checked_transfer(const Access& access, std::byte* values) const {
  schema().check_region(access.variable, access.slab, access.slab.count, true);
  if (access.bytes == 0 ||
      access.bytes != element_count(access.slab.count) * size_of(schema()[access.variable].type)) {
    proto::fail(ErrorCode::invalid, "the values of rank ", access.rank, " do not match their slab");
  }
  return {.target = {.variable = access.variable, .shape = access.slab.count, .slab = access.slab},
          .owner = access.at_home ? access.home : 0,
          .values = values};
}

// The others are strings, which have no fixed size, and small puts in several runs, which storage sieves.
bool OpenFile::can_join_batch(const Access& put) const {
  const Type type = schema()[put.variable].type;
  if (put.merged || put.bytes == 0 || type == Type::string || schema().has_inner_unlimited(put.variable)) {
    return false;
  }
  schema().check_slab(put.variable, put.slab, true);
  const Region region(schema().shape(put.variable), put.slab);
  return region.runs() == 1 && put.bytes == region.size() * size_of(type);
}

void OpenFile::put(const Access& access, std::byte* values) {
  report_failed_creation();
  decide_rounding();
  try_change([&] {
    if (access.at_home || can_join_batch(access)) {
      add_to_batch(checked_transfer(access, values), [&] {
        return concat("put of ", schema()[access.variable].name, " by rank ", access.rank);
      });
    } else {
      put_slab(access);
    }
  });
}

void OpenFile::put_slab(const Access& access) {
  bool waits = batched_.contains(access.variable);
  try_change([&] { waits = waits || schema().has_inner_unlimited(access.variable); });
  if (waits) {
    end_batch();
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

void OpenFile::check() {
  end_batch();
  if (!writable_) {
    const PhaseTimer timed(Phase::open, path());
    if (stored().has_lost_name()) {
      follow_replacement();
    } else {
      file_->reload();
    }
  }
  failure_thrown_ = failure_ || reason_not_to_publish_;
  stored();
  if (reason_not_to_publish_) {
    throw Error(*reason_not_to_publish_);
  }
}

bool OpenFile::sync() {
  using Clock = std::chrono::steady_clock;
  constexpr int least_pause_in_syncs = 8;
  decide_rounding();
  end_batch();
  const Instant began = Clock::now();
  if (writable_) {
    const PhaseTimer timed(Phase::flush, path());
    try_change([&] { file_->sync(); });
  }
  check();
  const std::optional<Instant> last = std::exchange(synced_at_, Clock::now());
  std::uint64_t is_behind = last && began - *last < least_pause_in_syncs * (*synced_at_ - began) ? 1 : 0;
  context_->group.maximum({&is_behind, 1});
  return is_behind == 0;
}

std::uint64_t OpenFile::stamp() const {
  std::uint64_t stamp = context_->group.rank() == 0 ? file_stamp(path()) : 0;
  context_->group.maximum({&stamp, 1});
  return stamp;
}

void OpenFile::close() {
  end_batch();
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
  end_batch();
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
