#include "server/steps/open_file.hpp"

#include <algorithm>
#include <utility>

#include "proto/elements.hpp"
#include "proto/errors.hpp"
#include "proto/limits.hpp"
#include "server/storage/descriptor.hpp"
#include "server/telemetry/log.hpp"

namespace millrace::server {
namespace {

using namespace proto;
namespace fs = std::filesystem;

// Follows `..` and every link, also one to a file that does not exist yet.
void check_confined(const fs::path& path, const fs::path& root) try {
  constexpr int most_links = 40;
  const fs::path top = fs::canonical(root);
  fs::path real = fs::weakly_canonical(path);
  for (int links = 0; links < most_links && fs::is_symlink(real); ++links) {
    real = fs::weakly_canonical(real.parent_path() / fs::read_symlink(real));
  }
  if (real == top || std::mismatch(top.begin(), top.end(), real.begin(), real.end()).first != top.end()) {
    proto::fail(ErrorCode::denied, "'", path.string(), "' is outside '", root.string(),
                "', to which this server is confined");
  }
} catch (const fs::filesystem_error& error) {
  fail_system(error.code().value(), "resolve", error.path1().string());
}

const Transfer& transfer_of(const Task& task) {
  return std::get<Transfer>(task.call->request);
}

}  // namespace

void Workshop::report(const std::string& job, const Error& failure) const {
  ++status.failures;
  if (team.rank() == 0) {
    log_error("job '" + job + "': " + failure.what());
  }
}

OpenFile::OpenFile(const Workshop& shop, std::string job, FileId id, const Open& call, const fs::path& root)
    : shop_(&shop),
      status_{std::move(job), call.path, shop.status.files_opened + 1, call.mode != Mode::read},
      rotation_(index_of(id)),
      writable_(call.mode != Mode::read) {
  const Timed timed(Phase::open, call.path);
  try {
    if (!root.empty()) {
      shop.team.together([&] { check_confined(call.path, root); });
    }
    file_ = call.mode ? shop.storage.open(call.path, *call.mode, call.options)
                      : shop.storage.create(call.path, call.options);
  } catch (const Error& error) {
    if (call.mode) {
      throw located(error);  // the ranks are waiting, and a model may well try another file
    }
    failure_ = located(error);
    status_.failed = true;
    refused_ = true;
  }
  ++shop.status.files_opened;
}

OpenFile::~OpenFile() {
  constexpr std::size_t most_remembered = 100;
  if (refused_ && told_) {
    return;
  }
  if (writable_) {
    ++(status_.stored ? shop_->status.files_stored : shop_->status.files_unfinished);
  }
  shop_->closed.push_back(std::move(status_));
  if (shop_->closed.size() > most_remembered) {
    shop_->closed.pop_front();
  }
}

void OpenFile::count_written(Timed& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_written += bytes;
  shop_->status.bytes_written += bytes;
}

void OpenFile::count_read(Timed& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_read += bytes;
  shop_->status.bytes_read += bytes;
}

void OpenFile::report_refusal() {
  if (std::exchange(refused_, false)) {
    shop_->report(status_.job, *failure_);
  }
}

Error OpenFile::located(const Error& error, const std::string& doing) const {
  const Error told = doing.empty() ? error : within(doing, error);
  const bool named =
      std::string_view(error.what()).find(fs::path(path()).filename().string()) != std::string::npos;
  return named ? told : within("'" + path() + "'", told);
}

void OpenFile::fail(const Error& error) {
  batch_.clear();
  batched_.clear();
  if (file_) {
    std::exchange(file_, nullptr)->abandon();
  }
  failure_ = error;
  told_ = false;
  status_.failed = true;
  shop_->report(status_.job, error);
}

template <class Change>
void OpenFile::attempt(Change change) {
  try {
    if (file_ && !writable_) {
      proto::fail(ErrorCode::denied, "the file is open for reading only");
    }
    if (file_) {
      change();
    }
  } catch (const Error& error) {
    fail(located(error));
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
  attempt([&] { file_->define(definition); });
}

void OpenFile::check_transfer(const Transfer& transfer) const {
  const Type type = schema()[transfer.variable].type;
  if (transfer.type != type || !convertible(type, transfer.read_as.value_or(type))) {
    proto::fail(ErrorCode::invalid, "variable '", transfer.name,
                "' is not of the type that the ranks take it for");
  }
}

bool OpenFile::is_batched(VariableId variable) const {
  const auto first = batched_.lower_bound({variable, 0});
  return first != batched_.end() && first->first == variable;
}

void OpenFile::write(const Task& task) {
  report_refusal();
  const Transfer& transfer = transfer_of(task);
  const std::pair record(transfer.variable, transfer.record.value_or(0));
  // Writes of one batch have no order, and all see the same lengths of inner unlimited dimensions.
  bool alone = false;
  attempt([&] { alone = schema().has_inner_unlimited(transfer.variable); });
  const std::optional<Error>& overlap = task.passage.route->overlap();
  if (alone || overlap || batched_.contains(record)) {
    flush();
  }
  attempt([&] {
    check_transfer(transfer);
    if (overlap) {
      throw within("'" + path() + "': " + describe(task.call->request), *overlap);
    }
    batch_.push_back({&transfer, &task.passage});
    batched_.insert(record);
  });
  if (alone) {
    flush();
  }
}

void OpenFile::flush() {
  if (batch_.empty()) {
    return;
  }
  const std::size_t others = batch_.size() - 1;
  const Transfer& first = *batch_.front().transfer;
  batched_.clear();
  Timed timed(Phase::write, path());
  try {
    count_written(timed, shop_->mover.write(*file_, std::exchange(batch_, {}), rotation_));
  } catch (const Error& error) {
    fail(located(error, describe(first) + (others > 0 ? concat(", and ", others, " more") : "")));
  }
}

void OpenFile::put(const Access& access) {
  report_refusal();
  bool waits = is_batched(access.variable);
  attempt([&] { waits = waits || schema().has_inner_unlimited(access.variable); });
  if (waits) {
    flush();
  }
  Timed timed(Phase::write, path());
  attempt([&] {
    const Variable& variable = schema()[access.variable];
    try {
      shop_->team.together([&] {
        const std::uint64_t count = element_count(access.slab.count);
        const bool whole = variable.type == Type::string ? access.values.ends_with('\0')
                                                         : access.values.size() % size_of(variable.type) == 0;
        if (shop_->team.rank() == 0 && (!whole || count_elements(variable.type, access.values) != count)) {
          proto::fail(ErrorCode::invalid, "the values do not match the slab");
        }
      });
      file_->put(access.variable, access.slab, access.values);
      count_written(timed, access.values.size());
    } catch (const Error& error) {
      throw within(concat("put of ", variable.name, " by rank ", access.rank), error);
    }
  });
}

void OpenFile::taint(const Error& reason) {
  if (file_ && !taint_) {
    taint_ = reason;
    file_->withhold();
    status_.failed = true;
    shop_->report(status_.job, reason);
  }
}

// A model that read this variable last is walking through its records; any other, through the variables.
void OpenFile::read_ahead(const Transfer& transfer, const Route& route) {
  const bool by_record = std::exchange(last_read_, transfer.variable) == transfer.variable && transfer.record;
  const auto variable = static_cast<VariableId>(index_of(transfer.variable) + (by_record ? 0 : 1));
  const std::uint64_t record = transfer.record.value_or(0) + (by_record ? 1 : 0);
  const Range share = route.shares().share(shop_->team.rank());
  const Schema& known = schema();
  if (!share.empty() && index_of(variable) < known.variables().size() &&
      known[variable].unsupported.empty() && known[variable].type != Type::string &&
      known[variable].written && known[variable].dimensions == known[transfer.variable].dimensions &&
      (!transfer.record || record < known.shape(variable).front())) {
    file_->read_ahead({variable, record, share.begin, share.size()});
  }
}

std::uint64_t OpenFile::read(const Task& task) {
  flush();
  Timed timed(Phase::read, path());
  const Shipment shipment{&transfer_of(task), &task.passage};
  StoredFile& file = stored();
  try {
    check_transfer(*shipment.transfer);
    count_read(timed, shop_->mover.read(file, shipment, rotation_));
  } catch (const Error& error) {
    throw located(error);
  }
  if (task.passage.is_last()) {
    read_ahead(*shipment.transfer, *task.passage.route);
  }
  return shop_->mover.count_misfits(shipment);
}

std::string OpenFile::get(VariableId variable, const Slab& slab) {
  flush();
  Timed timed(Phase::read, path());
  StoredFile& file = stored();
  try {
    if (element_count(slab.count) >
        limits::frame_bytes / 2 / std::max<std::size_t>(1, size_of(schema()[variable].type))) {
      proto::fail(ErrorCode::invalid, "one part of a get is beyond the limit of ", limits::frame_bytes / 2,
                  " bytes");
    }
    std::string values = file.get(variable, slab);
    count_read(timed, values.size());
    return values;
  } catch (const Error& error) {
    throw located(error);
  }
}

void OpenFile::check() {
  flush();
  told_ = failure_ || taint_;
  stored();
  if (taint_) {
    throw Error(*taint_);
  }
}

void OpenFile::sync() {
  flush();
  if (writable_) {
    const Timed timed(Phase::flush, path());
    attempt([&] { file_->sync(); });
  }
  check();
}

void OpenFile::close() {
  flush();
  if (!told_) {
    report_refusal();
  }
  if (taint_) {
    abandon();
    throw failure_.value_or(*taint_);
  }
  stored();
  const Timed timed(Phase::flush, path());
  try {
    std::exchange(file_, nullptr)->close();
    status_.stored = writable_;
  } catch (const Error& error) {
    fail(located(error));
    throw located(error);
  }
}

std::optional<fs::path> OpenFile::abandon() {
  flush();
  if (!told_) {
    report_refusal();
  }
  if (!file_) {
    return std::nullopt;
  }
  const Timed timed(Phase::flush, path());
  fs::path left = std::exchange(file_, nullptr)->abandon();
  return writable_ ? std::optional(std::move(left)) : std::nullopt;
}

}  // namespace millrace::server
