#include <utility>

#include "clientlib/core/possible_changes.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/names.hpp"
#include "proto/wire/codec.hpp"

namespace millrace {
namespace {

using detail::BlockedTimer;
using detail::FileState;
using proto::fail;
using How = wire::FileAction::How;

// Adds the missing groups on the path of a name, and returns the name normalised. If the name is invalid, no
// group is added.
std::string add_parent_groups(FileState& file, std::string_view given) {
  std::string name = file.with_error_context([&] { return proto::normalised_path(given); });
  if (!is_netcdf4(file.schema.format())) {
    return name;
  }
  std::vector<std::string> missing;
  file.with_error_context([&] {
    proto::check_name(proto::leaf_of(name));
    for (std::string group(proto::parent_of(name)); !file.schema.find_group(group);
         group = proto::parent_of(group)) {
      proto::check_name(proto::leaf_of(group));
      missing.push_back(group);
    }
  });
  for (auto group = missing.rbegin(); group != missing.rend(); ++group) {
    file.define(proto::AddGroup{*group});
  }
  return name;
}

template <class Handle>
std::vector<Handle> handles(const std::shared_ptr<FileState>& file, std::size_t first, std::size_t end) {
  std::vector<Handle> all;
  for (std::size_t id = first; id < end; ++id) {
    all.emplace_back(file, static_cast<std::uint32_t>(id));
  }
  return all;
}

template <class Id>
std::uint32_t found(const FileState& file, std::optional<Id> id, std::string_view kind,
                    std::string_view name) {
  if (!id) {
    throw file.locate({ErrorCode::not_found, proto::concat("there is no ", kind, " '", name, "'")});
  }
  return static_cast<std::uint32_t>(*id);
}

template <class Item>
std::uint32_t last_id(const std::vector<Item>& items) {
  return static_cast<std::uint32_t>(items.size() - 1);
}

void take_up_resident(const std::shared_ptr<FileState>& file, const client::Outbox::Result& result) {
  file->job->resident_files.drop(file->id);
  if (file->read_ahead && result.resident) {
    file->job->resident_files.add(file, *result.resident);
  }
}

// A reader's check or sync brings the definitions as they are stored now. Every rank must take them up, and
// drop what it has read ahead, at the same place among its calls, so this waits.
void take_up_stored(FileState& file, detail::PendingCall& pending_call) {
  pending_call.result = file.job->await(pending_call.call);
  if (!pending_call.result->error) {
    file.prefetcher.value().stop();
    file.schema = proto::decode_schema(std::exchange(pending_call.result->payload, {}).text());
    file.prefetcher.emplace(file);
  }
}

client::CallKind kind_of(How how) {
  using enum client::CallKind;
  return how == wire::FileAction::CHECK ? check : how == wire::FileAction::SYNC ? sync : close;
}

// The guard and the server know a file by the names that lead to it.
wire::Call open_call(const detail::JobState& job, const std::filesystem::path& path,
                     const proto::FileOptions& options, std::optional<Mode> mode) {
  wire::Call call;
  wire::Open& open = *call.mutable_open();
  set_path(open, job, path, options.make_directories);
  to_wire(options, open.mutable_options());
  if (mode) {
    open.set_mode(proto::index_of(*mode));
  }
  if (job.settings.rank == 0) {
    wire::to_wire(client::names_of(open.path()), open.mutable_names());
  }
  if (mode != Mode::read) {
    client::note_possible_change(proto::name_hash(path.c_str()));
  }
  return call;
}

client::Outbox::Result await_open(detail::JobState& job, std::uint64_t open) {
  client::Outbox::Result result = job.await(open);
  if (result.error) {
    throw Error(*result.error);
  }
  job.drop_stale_reads(open);
  return result;
}

std::shared_ptr<detail::PendingState> start_file_action(const std::shared_ptr<FileState>& file, How how) {
  const BlockedTimer blocked(*file->job, kind_of(how));
  file->with_error_context([&] { file->check_open(); });
  if (how == wire::FileAction::CLOSE) {
    file->mark_closed();
  }
  const auto pending_call = file->job->track_call(file->job->call(proto::call_of(file->id, how)).call);
  if (how != wire::FileAction::CLOSE && !file->writable) {
    take_up_stored(*file, *pending_call);
    take_up_resident(file, pending_call->result.value());
  }
  return std::make_shared<detail::PendingState>(
      detail::PendingState{.file = file, .pending_call = pending_call, .kind = kind_of(how)});
}

}  // namespace

std::string detail::absolute_path(const JobState& job, const std::filesystem::path& path) {
  if (job.settings.rank != 0) {
    return "/";
  }
  std::error_code failure;
  std::string resolved = std::filesystem::absolute(path, failure);
  if (failure || path.empty() || resolved.size() > proto::limits::path_bytes ||
      resolved.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid, "rank 0: '", path.string().substr(0, proto::limits::name_bytes),
         "' cannot name a file: a path has 1 to ", proto::limits::path_bytes,
         " bytes and no NUL, and a relative one needs a working directory");
  }
  return resolved;
}

File detail::create_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                         const CreateOptions& options) {
  check_known(options.format, Format::cdf1, Format::netcdf4_classic, "format");
  return create_file(job, path,
                     proto::FileOptions{.format = options.format,
                                        .clobber = options.clobber,
                                        .publish_at_sync = options.publish_at_sync,
                                        .header_reserve = options.header_reserve,
                                        .stripe_size = options.stripe_size,
                                        .stripe_count = options.stripe_count,
                                        .hints = options.hints});
}

File detail::create_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                         const proto::FileOptions& options) {
  proto::FileOptions with_umask = options;
  with_umask.umask = job->settings.rank == 0 ? client::current_umask() : std::nullopt;
  const wire::Call call = open_call(*job, path, with_umask, std::nullopt);
  if (call.open().path().size() > proto::limits::new_path_bytes) {
    fail(ErrorCode::invalid, "rank 0: cannot create '",
         path.filename().string().substr(0, proto::limits::name_bytes), "': its path has ",
         call.open().path().size(), " bytes, and a new file's may have ", proto::limits::new_path_bytes,
         " bytes");
  }
  const auto file = std::make_shared<FileState>(job, proto::FileId{job->call(call).call}, path,
                                                proto::Schema(options.format));
  file->absolute_path = call.open().path();
  file->is_new = true;
  return File(file);
}

File detail::open_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                       const OpenOptions& options, std::optional<proto::Schema> assumed) {
  check_known(options.mode, Mode::read, Mode::append, "mode");
  wire::Call call = open_call(*job, path,
                              {.header_reserve = CreateOptions().header_reserve,
                               .stripe_size = options.stripe_size,
                               .hints = options.hints},
                              options.mode);
  if (assumed && options.mode == Mode::append) {
    // The ranks would not hear in time if this is a file that they are reading.
    job->resident_files.leave_to_server();
  }
  if (assumed) {
    call.mutable_open()->set_assumed(outline(*assumed));
  }
  const std::uint64_t number = job->call(call).call;
  const client::Outbox::Result opened = assumed ? client::Outbox::Result() : await_open(*job, number);
  const auto file = std::make_shared<FileState>(
      job, proto::FileId{number}, path,
      assumed ? std::move(*assumed) : proto::decode_schema(opened.payload.text()));
  file->absolute_path = call.open().path();
  file->opening = assumed ? job->track_call(number) : nullptr;
  file->writable = options.mode == Mode::append;
  if (!file->writable) {
    file->read_ahead = options.read_ahead;
    file->prefetcher.emplace(*file);
    take_up_resident(file, opened);
    job->membership().with_outbox([&](const client::Outbox& outbox) {
      job->read_cache.set_budget(outbox.read_ahead_bytes().value_or(0));
    });
  }
  return File(file);
}

bool Pending::ready() const {
  if (!state_->pending_call->result) {
    state_->file->job->collect_results();
  }
  return state_->pending_call->result.has_value();
}

void Pending::wait() {
  FileState& file = *state_->file;
  const BlockedTimer blocked(*file.job, state_->kind);
  file.job->wait_for_result(*state_->pending_call);
  const client::Outbox::Result& result = *state_->pending_call->result;
  for (std::uint32_t id = 0; id < result.lengths.size(); ++id) {
    file.schema.lengthen(proto::DimensionId{id}, result.lengths[id]);
  }
  if (result.error) {
    throw Error(*result.error);
  }
}

File::File(std::shared_ptr<FileState> file)
    : Attributes(std::move(file), 0, false), exceptions_at_birth_(std::uncaught_exceptions()) {}

File& File::operator=(File&& other) noexcept {
  if (this != &other) {
    drop();
    file_ = std::move(other.file_);
    exceptions_at_birth_ = other.exceptions_at_birth_;
  }
  return *this;
}

File::~File() {
  drop();
}

void File::drop() noexcept {
  if (!is_open() || !file_->writable || std::uncaught_exceptions() <= exceptions_at_birth_) {
    return;
  }
  try {
    file_->job->forbid_publishing(
        file_->id, file_->locate({ErrorCode::invalid, "an exception left the file unfinished"}));
  } catch (const Error&) {
    file_->open = false;  // the job has failed, and none of its files will be published
  }
}

std::filesystem::path File::path() const {
  return file_->path;
}

Format File::format() const {
  return file_->schema.format();
}

bool File::is_open() const {
  return file_ && file_->open && file_->job->active();
}

Group File::add_group(std::string_view name) {
  file_->define(proto::AddGroup{add_parent_groups(*file_, name)});
  return {file_, last_id(file_->schema.groups())};
}

Dimension File::add_dimension(std::string_view name, std::int64_t length) {
  if (length < 0) {
    throw file_->locate(
        {ErrorCode::invalid, proto::concat("dimension '", name, "' has the negative length ", length)});
  }
  file_->define(proto::Dimension{.name = add_parent_groups(*file_, name),
                                 .length = static_cast<std::uint64_t>(length)});
  return {file_, last_id(file_->schema.dimensions())};
}

Dimension File::add_dimension(std::string_view name, Unlimited) {
  file_->define(proto::Dimension{.name = add_parent_groups(*file_, name), .length = 0, .unlimited = true});
  return {file_, last_id(file_->schema.dimensions())};
}

Variable File::add_variable(std::string_view name, Type type, const std::vector<Dimension>& dimensions,
                            const VariableOptions& options) {
  proto::Variable variable{.name = std::string(name), .type = type};
  file_->with_error_context([&] {
    detail::check_known(type, Type::int8, Type::string, "type");
    detail::check_known(options.compression.codec, Codec::none, Codec::zstd, "codec");
    for (const Dimension& dimension : dimensions) {
      if (dimension.file_ != file_) {
        fail(ErrorCode::invalid, "dimension '", dimension.name(), "' of variable '", name,
             "' belongs to another file");
      }
      variable.dimensions.push_back(proto::DimensionId{dimension.id_});
    }
    variable.encoding = {.chunks = client::to_shape(options.chunks, "the chunk shape"),
                         .compression = options.compression,
                         .keep_bits = options.keep_bits};
    if (options.fill_value) {
      variable.attributes.push_back(
          detail::attribute_from(proto::fill_attribute, *options.fill_value, &variable));
    }
  });
  variable.name = add_parent_groups(*file_, name);
  file_->define(variable);
  return {file_, last_id(file_->schema.variables())};
}

std::vector<Group> File::groups() const {
  return handles<Group>(file_, 1, file_->schema.groups().size());
}

std::vector<Dimension> File::dimensions() const {
  return handles<Dimension>(file_, 0, file_->schema.dimensions().size());
}

std::vector<Variable> File::variables() const {
  return handles<Variable>(file_, 0, file_->schema.variables().size());
}

bool File::has_group(std::string_view name) const {
  return file_->schema.find_group(proto::normalised_path(name)).has_value();
}

bool File::has_dimension(std::string_view name) const {
  return file_->schema.find_dimension(proto::normalised_path(name)).has_value();
}

bool File::has_variable(std::string_view name) const {
  return file_->schema.find_variable(proto::normalised_path(name)).has_value();
}

Group File::group(std::string_view name) const {
  return {file_, found(*file_, file_->schema.find_group(proto::normalised_path(name)), "group", name)};
}

Dimension File::dimension(std::string_view name) const {
  return {file_,
          found(*file_, file_->schema.find_dimension(proto::normalised_path(name)), "dimension", name)};
}

Variable File::variable(std::string_view name) const {
  return {file_, found(*file_, file_->schema.find_variable(proto::normalised_path(name)), "variable", name)};
}

void File::check() {
  const auto pending = start_file_action(file_, wire::FileAction::CHECK);
  Pending(pending).wait();
  file_->job->drop_stale_reads(pending->pending_call->call);
}

void File::sync() {
  sync_async().wait();
}

void File::close() {
  close_async().wait();
}

Pending File::sync_async() {
  return Pending(start_file_action(file_, wire::FileAction::SYNC));
}

Pending File::close_async() {
  return Pending(start_file_action(file_, wire::FileAction::CLOSE));
}

void File::abandon() {
  if (is_open()) {
    const BlockedTimer blocked(*file_->job, client::CallKind::close);
    file_->mark_closed();
    file_->job->call(proto::call_of(file_->id, wire::FileAction::ABANDON));
  }
}

}  // namespace millrace
