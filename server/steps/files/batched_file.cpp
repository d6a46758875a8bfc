#include "server/steps/files/batched_file.hpp"

#include <utility>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/steps/job_paths.hpp"

namespace millrace::server {

using namespace proto;
namespace fs = std::filesystem;

Slabs BatchedFile::slabs_of(const wire::Access& access) {
  Slabs slabs{.bounds = from_wire(access.slab()), .merged = access.merged()};
  for (const wire::Access* part : parts_of(access)) {
    slabs.parts.push_back({.slab = from_wire(part->slab()), .values = part->values()});
  }
  return slabs;
}

BatchedFile::BatchedFile(const StepContext& context, std::string job, FileId id, const wire::Open& call,
                         const std::optional<Error>& failed_close)
    : context_(&context),
      status_{.job = std::move(job),
              .path = call.path(),
              .id = context.status.files_opened + 1,
              .writable = is_for_writing(call)},
      rotation_(index_of(id)),
      writable_(is_for_writing(call)),
      options_(from_wire(call.options())) {
  const PhaseTimer timed(Phase::open, call.path());
  try {
    if (failed_close && writable_) {
      throw halting_error(*failed_close);
    }
    context.check_path(call.path(), call.directory());
    if (call.has_mode()) {
      open(call);
    } else {
      create(options_);
    }
  } catch (const Error& error) {
    if (call.has_mode() && !call.has_assumed()) {
      throw with_path(error);  // the ranks wait for this outcome, and the model may try another file
    }
    failure_ = with_path(error);
    status_.failed = true;
    creation_failed_ = true;
  }
  ++context.status.files_opened;
}

void BatchedFile::open(const wire::Open& call) {
  file_ = context_->storage.open(call.path(), enum_of<Mode>(call.mode()), options_);
  if (call.has_assumed() && call.assumed() != outline(schema())) {
    std::exchange(file_, nullptr)->abandon();
    proto::fail(ErrorCode::bad_file, "'", path(),
                "' was changed by another program just as the model opened it again");
  }
}

Error BatchedFile::halting_error(const Error& failed_close) const {
  return {ErrorCode::storage,
          concat("'", path(), "' is not stored, because earlier output has failed: ", failed_close.what())};
}

void BatchedFile::halt(const Error& failed_close) {
  if (file_ && writable_) {
    fail(halting_error(failed_close));
  }
}

void BatchedFile::create(FileOptions options) {
  if (options.make_directories) {
    context_->group.on_first([&] { make_directories(fs::path(path()).parent_path(), options.umask); });
  }
  rule_ = AppliedRule::find(context_->settings.file_rules, path(), options);
  file_ = context_->storage.create(path(), options);
}

BatchedFile::~BatchedFile() {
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

void BatchedFile::count_read(PhaseTimer& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_read += bytes;
  context_->status.bytes_read += bytes;
}

void BatchedFile::report_failed_creation() {
  if (creation_failed_) {
    creation_failed_ = false;
    context_->report(status_.job, *failure_);
  }
}

Error BatchedFile::with_path(const Error& error, const std::string& doing) const {
  const Error described = doing.empty() ? error : within(doing, error);
  const bool named =
      std::string_view(error.what()).find(fs::path(path()).filename().string()) != std::string::npos;
  return named ? described : within("'" + path() + "'", described);
}

void BatchedFile::fail(const Error& error) {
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

void BatchedFile::try_change(const std::function<void()>& change) {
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

CrashSafeFile& BatchedFile::stored() const {
  if (!file_) {
    throw failure_.value_or(Error(ErrorCode::invalid, "'" + path() + "' is closed"));
  }
  return *file_;
}

const Schema& BatchedFile::schema() const {
  return stored().schema();
}

void BatchedFile::define(const Definition& definition) {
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

void BatchedFile::decide_rounding() {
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

RecordTransfer BatchedFile::checked_transfer(const StepCall& step_call, std::size_t place) const {
  const wire::Transfer& transfer = step_call.transfer();
  const auto [variable, record] = record_at(transfer, place);
  const Type type = schema()[variable].type;
  if (stored_type(transfer) != type || !convertible(type, read_type(transfer))) {
    proto::fail(ErrorCode::invalid, "variable '", schema()[variable].name,
                "' is not of the type that the ranks take it for");
  }
  if (place > 0 && !step_call.run.route->whole()) {
    proto::fail(ErrorCode::invalid, "only whole records can be read together");
  }
  if (transfer.owner() >= owners_of_whole_records(context_->group.size())) {
    proto::fail(ErrorCode::invalid, "aggregator ", transfer.owner(), " cannot be given variable '",
                transfer.name(), "'");
  }
  Target target{.variable = variable,
                .shape = step_call.run.route->shape(),
                .slab = transfer.has_slab() ? std::optional(from_wire(transfer.slab())) : std::nullopt};
  if (schema().has_records(variable)) {
    target.record = place == 0 ? record_of(transfer) : record;
  } else if (place == 0 ? transfer.has_record()
                        : element_count(target.shape) < element_count(schema().shape(variable))) {
    target.slab = slab_at_index(schema().shape(variable), record);
  }
  if (target.slab) {
    schema().check_region(variable, *target.slab, target.shape, !transfer.has_read_as());
  }
  return {.target = std::move(target),
          .run = &step_call.run,
          .owner = transfer.owner(),
          .values = nullptr,
          .place = place};
}

void BatchedFile::forbid_publishing(const Error& reason) {
  if (file_ && !reason_not_to_publish_) {
    reason_not_to_publish_ = reason;
    file_->withhold();
    status_.failed = true;
    context_->report(status_.job, reason);
  }
}

void BatchedFile::check() {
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

bool BatchedFile::sync() {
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
  return !context_->group.any(last && began - *last < least_pause_in_syncs * (*synced_at_ - began));
}

std::uint64_t BatchedFile::stamp() const {
  return context_->group.largest(context_->group.rank() == 0 ? file_stamp(path()) : 0);
}

void BatchedFile::close() {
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

std::optional<fs::path> BatchedFile::abandon() {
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
