// CDF-1, CDF-2 and CDF-5. PnetCDF lays a file out, on aggregator 0, and all aggregators move the values.

#include <fcntl.h>
#include <pnetcdf.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "proto/base/errors.hpp"
#include "proto/base/first_failure.hpp"
#include "proto/base/spelling.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/backend/broadcast_schema.hpp"
#include "server/storage/backend/reservation.hpp"
#include "server/storage/classic/geometry.hpp"
#include "server/storage/classic/header.hpp"
#include "server/storage/classic/outline.hpp"
#include "server/storage/classic/value_io.hpp"
#include "server/storage/values/sieve.hpp"
#include "server/system/log.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::uint64_t data_alignment = 512;

class ClassicBackend final : public Backend {
 public:
  ClassicBackend(const AggregatorGroup& group, BackendOptions options, const proto::Schema& schema,
                 std::vector<std::byte>& buffer)
      : group_(group),
        options_(std::move(options)),
        schema_(schema),
        buffer_(buffer),
        reservation_(group, options_) {
    open_descriptor();
  }

  void load(proto::Schema& schema);

  void define() override;
  bool must_move_data() const override;
  Layout layout(proto::VariableId variable) const override;
  bool fills_itself(proto::VariableId /*variable*/) const override { return false; }
  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void advise_of_read(const ValueRun& value_run) override;
  void put(proto::VariableId variable, const Slabs& slabs) override;
  std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs) override;
  bool has_separate_caches() const override { return options_.caching == Caching::separate; }
  void flush_to_peers() override;
  void flush() override;
  void close() override {
    release([this] { update_size_and_count(true); });
  }
  void suspend() override {
    release([this] { update_size(); });
  }
  void reopen(const std::filesystem::path& path) override;

 private:
  void open_descriptor();
  void redefine();
  void write_header(std::uint64_t room, std::uint64_t record_room, std::uint64_t size);
  void broadcast_geometry(std::vector<std::uint64_t> offsets);
  std::optional<std::uint64_t> record_start_to_move() const;
  std::uint64_t header_room(const Sizes& sizes) const;
  void check_intact() const;
  void check_length(std::uint64_t needed, std::uint64_t described) const;
  Descriptor file_of_confirmed_header() const;
  void fill_missing_end();
  void write_together(const std::function<void()>& work);
  ClassicValueIo transfer() { return {file_, options_, schema_, geometry_, buffer_}; }
  void read_locally(std::span<const ValueRun> value_runs);
  std::string read_slab(proto::VariableId variable, const proto::Slab& slab);
  void update_size();
  void update_size_and_count(bool last);
  void write_record_count(bool last);
  void show_signature(bool shown);
  void withdraw_unflushed_records();
  void release(const std::function<void()>& finish);

  const AggregatorGroup& group_;
  BackendOptions options_;
  const proto::Schema& schema_;
  std::vector<std::byte>& buffer_;
  Descriptor file_;
  Reservation reservation_;
  Header header_;
  Geometry geometry_;
  std::uint64_t records_ = 0;          // as of the last define()
  std::uint64_t counted_records_ = 0;  // in the header
  std::uint64_t flushed_records_ = 0;  // as of the last flush()
  std::uint64_t stored_size_ = 0;      // the bytes before this offset need no reserving
  bool signature_withheld_ = false;    // on aggregator 0
  bool unflushed_ = false;             // something was written since the last flush_to_peers()
  bool write_failed_ = false;          // since the last flush()
  proto::FirstFailure failed_flush_;
  proto::FirstFailure bad_header_;  // writing the header failed, so it may be half written
};

void ClassicBackend::open_descriptor() {
  group_.together([&] {
    file_ = Descriptor(options_.path, options_.writable ? O_RDWR : O_RDONLY, "open", options_.name);
  });
}

void ClassicBackend::broadcast_geometry(std::vector<std::uint64_t> offsets) {
  offsets.resize(schema_.variables().size() + 1);
  group_.maximum(offsets);
  geometry_ = Geometry(offsets, schema_);
  header_ = Header(schema_);
}

void ClassicBackend::load(proto::Schema& schema) try {
  std::vector<std::uint64_t> offsets;
  group_.on_first([&] {
    const Descriptor stand_in = options_.confirmed_header.empty() ? Descriptor() : file_of_confirmed_header();
    BackendOptions source = options_;
    source.path = stand_in ? std::filesystem::path(stand_in.link()) : options_.path;
    check_outline(stand_in ? stand_in : file_, options_.format, options_.name);
    const Dataset dataset(source, Dataset::Purpose::read);
    schema = read_header(dataset);
    offsets = read_offsets(dataset, schema);
    // Without fill, PnetCDF ends a file with the last value that was written, which is in the last record.
    if (const std::uint64_t records = record_count(schema); records > 0) {
      const Geometry geometry(offsets, schema);
      check_length(records > 1 ? geometry.data_end(records - 1) : 0, geometry.data_end(records));
    }
  });
  broadcast_schema(group_, schema);
  broadcast_geometry(std::move(offsets));
  flushed_records_ = counted_records_ = records_ = record_count(schema);
  stored_size_ = geometry_.data_end(records_);
  if (options_.writable) {
    fill_missing_end();
  }
  options_.journal->note_layout({.begin = 0, .end = geometry_.header_size()}, stored_size_);
} catch (const Error& error) {
  if (error.code() == ErrorCode::invalid) {  // a size overflowed
    proto::fail(ErrorCode::bad_file, "the header of '", options_.name, "' is damaged: ", error.what());
  }
  throw;
}

Descriptor ClassicBackend::file_of_confirmed_header() const {
  Descriptor file(::memfd_create("header", MFD_CLOEXEC));
  check_system(file.number(), "read the header of", options_.name);
  file.write(std::as_bytes(std::span(options_.confirmed_header)), 0, "read the header of", options_.name);
  return file;
}

// Values that lie past the end of the file would turn into zeros as soon as it grows.
void ClassicBackend::fill_missing_end() {
  std::uint64_t size = 0;
  group_.on_first([&] { size = file_.size(options_.name); });
  group_.maximum({&size, 1});
  if (size >= stored_size_) {
    return;
  }
  reservation_.claim(options_.path, size, stored_size_);
  group_.on_first([&] {
    log_warning(proto::concat(
        "'", options_.name, "' ends ", proto::format_size(stored_size_ - size),
        " before its last value. That part was never written, or was cut off, and now gets fill values"));
    transfer().fill_from(size, records_);
    file_.sync(options_.name);
  });
  if (has_separate_caches()) {
    drop_cache(file_);
  }
}

void ClassicBackend::reopen(const std::filesystem::path& path) {
  check_intact();
  options_.path = path;
  open_descriptor();
}

void ClassicBackend::check_intact() const {
  bad_header_.rethrow();
}

void ClassicBackend::check_length(std::uint64_t needed, std::uint64_t described) const {
  if (const std::uint64_t size = file_.size(options_.name); size < needed) {
    proto::fail(ErrorCode::bad_file, "'", options_.name,
                "' is truncated, or its end was never written: it has ", size,
                " bytes, and its header describes ", described);
  }
}

void ClassicBackend::define() {
  check_intact();
  if (header_.is_behind(schema_)) {
    redefine();
  }
  const std::uint64_t records = record_count(schema_);
  reservation_.claim(options_.path, stored_size_, geometry_.file_size(records));
  records_ = records;
}

bool ClassicBackend::must_move_data() const {
  return header_.is_behind(schema_) && geometry_.is_displaced_by(sizes_of(schema_), records_);
}

// When a record variable is added, PnetCDF 1.14.1 spreads the stored records out only if their start moves
// too, and otherwise garbles them. Returns the offset of that start if it must be forced to move.
std::optional<std::uint64_t> ClassicBackend::record_start_to_move() const {
  constexpr bool affected =
      PNETCDF_VERSION_MAJOR * 10000 + PNETCDF_VERSION_MINOR * 100 + PNETCDF_VERSION_SUB >= 11401;
  std::optional<std::uint64_t> start;
  for (std::uint32_t i = 0; affected && records_ > 0 && i < schema_.variables().size(); ++i) {
    const proto::VariableId variable{i};
    if (!schema_.has_records(variable)) {
      continue;
    }
    if (i >= geometry_.variables()) {
      return start;
    }
    start = start.value_or(geometry_.origin(variable));
  }
  return std::nullopt;
}

// PnetCDF moves the data whenever the room that is asked for after the header is not there, so this asks for
// none while the header fits. A header that outgrew its room gets at least its own size again, which makes
// moves ever rarer.
std::uint64_t ClassicBackend::header_room(const Sizes& sizes) const {
  if (sizes.header <= geometry_.data_begin() || schema_.variables().empty()) {
    return 0;
  }
  const std::uint64_t room = std::max(options_.header_reserve, geometry_.variables() > 0 ? sizes.header : 0);
  return proto::divide_up(proto::checked_sum(sizes.header, room), data_alignment) * data_alignment -
         sizes.header;
}

void ClassicBackend::redefine() {
  const Sizes sizes = sizes_of(schema_);
  std::uint64_t room = header_room(sizes);
  std::uint64_t record_room = 0;
  if (const auto start = record_start_to_move(); start && sizes.fixed > 0) {
    record_room = *start + word - std::min(*start, geometry_.data_begin() + sizes.fixed);
  } else if (start && sizes.header <= *start) {
    // Without fixed variables, only room after the header can move the records.
    room = *start + data_alignment - sizes.header;
  }
  const bool moves = must_move_data();
  if (moves && group_.rank() == 0) {
    log_warning(proto::concat("new definitions move up to ",
                              proto::format_size(geometry_.data_end(records_) - geometry_.data_begin()),
                              " of '", options_.name, "'; ",
                              sizes.header > geometry_.data_begin()
                                  ? "raise header_reserve"
                                  : "add all variables before the first write"));
  }
  if (moves) {
    update_size_and_count(false);  // PnetCDF moves the records that the header counts
  } else {
    update_size();
  }
  write_header(room, record_room, geometry_.file_size_for(sizes, room, records_) + record_room);
  unflushed_ = moves;  // aggregator 0 has written the moved values
  update_size();
}

// ncmpi_create empties the file, so space for `size` bytes is reserved only after the dataset is open.
void ClassicBackend::write_header(std::uint64_t room, std::uint64_t record_room, std::uint64_t size) {
  std::optional<Dataset> dataset;
  group_.on_first([&] {
    show_signature(true);
    dataset.emplace(options_, header_.is_written() ? Dataset::Purpose::redefine : Dataset::Purpose::create);
    header_.catch_up(*dataset, schema_);
  });
  if (must_move_data()) {
    reservation_.claim_for_move(options_.path, size);
  } else {
    reservation_.claim(options_.path, stored_size_, size);
  }
  std::vector<std::uint64_t> offsets;
  bad_header_.watch([&] {
    group_.on_first([&] {
      const proto::Range header{.begin = 0,
                                .end = std::max(geometry_.header_size(), sizes_of(schema_).header)};
      if (geometry_.variables() == 0) {
        options_.journal->preserve(file_, {&header, 1});  // values may come to lie where a longer header was
      }
      options_.journal->around(file_, header, schema_.variables().size() > geometry_.variables(), [&] {
        dataset->end_definitions(room, record_room);
        offsets = read_offsets(*dataset, schema_);
        dataset->close();
      });
      verify_header(options_, schema_);
      show_signature(options_.journal->confirmed_size() != 0);
    });
  });
  broadcast_geometry(std::move(offsets));
}

Layout ClassicBackend::layout(proto::VariableId variable) const {
  return {.origin = geometry_.origin(variable),
          .record_stride = geometry_.record_stride(variable),
          .unit = options_.stripe_size,
          .targets = options_.targets};
}

// `work` runs on every aggregator, and is not collective.
void ClassicBackend::write_together(const std::function<void()>& work) {
  check_intact();
  try {
    group_.together(work);
  } catch (const Error&) {
    write_failed_ = true;
    throw;
  }
}

void ClassicBackend::write(std::span<const proto::VariableId> /*variables*/, std::span<const ValueRun> mine) {
  unflushed_ = true;
  write_together([&] { transfer().write(mine); });
}

void ClassicBackend::put(proto::VariableId variable, const Slabs& slabs) {
  const auto read = [&](const proto::Slab& slab) { return read_slab(variable, slab); };
  const auto write = [&](const proto::Slab& slab, std::string_view values) {
    for_each_value_runs(schema_, variable, slab,
                        reinterpret_cast<std::byte*>(const_cast<char*>(values.data())),
                        [&](std::span<const ValueRun> value_runs) { transfer().write(value_runs); });
  };
  unflushed_ = true;
  write_together([&] {
    for (const auto& [slab, values] :
         std::span(slabs.parts).first(group_.rank() == 0 ? slabs.parts.size() : 0)) {
      if (const auto sieve = slabs.among_stored ? Sieve::of(schema_, variable, slab) : std::nullopt) {
        sieve->put(values, read, write);
      } else {
        write(slab, values);
      }
    }
  });
}

std::string ClassicBackend::read_slab(proto::VariableId variable, const proto::Slab& slab) {
  std::string values(proto::element_count(slab.count) * geometry_.element_bytes(variable), '\0');
  for_each_value_runs(schema_, variable, slab, reinterpret_cast<std::byte*>(values.data()),
                      [&](std::span<const ValueRun> value_runs) { read_locally(value_runs); });
  return values;
}

void ClassicBackend::read_locally(std::span<const ValueRun> value_runs) {
  if (transfer().read(value_runs)) {
    return;
  }
  std::uint64_t end = 0;
  for (const ValueRun& value_run : value_runs) {
    end = std::max(
        end, geometry_.address(value_run) + value_run.count * geometry_.element_bytes(value_run.variable));
  }
  check_length(end, geometry_.data_end(records_));
  proto::fail(ErrorCode::storage, "cannot read '", options_.name, "': the file system ends it before byte ",
              end);
}

void ClassicBackend::read(std::span<const proto::VariableId> /*variables*/, std::span<const ValueRun> mine) {
  check_intact();
  group_.together([&] { read_locally(mine); });
}

std::vector<std::string> ClassicBackend::get(proto::VariableId variable, const Slabs& slabs) {
  check_intact();
  std::vector<std::string> all;
  group_.on_first([&] {
    for (const Slabs::Part& part : slabs.parts) {
      const auto read = [&](const proto::Slab& slab) { return read_slab(variable, slab); };
      const std::optional<Sieve> sieve = Sieve::of(schema_, variable, part.slab);
      all.push_back(sieve ? sieve->get(read) : read(part.slab));
    }
  });
  return all;
}

void ClassicBackend::advise_of_read(const ValueRun& value_run) {
  if (index_of(value_run.variable) < geometry_.variables() && value_run.count > 0) {
    ::posix_fadvise(file_.number(), static_cast<off_t>(geometry_.address(value_run)),
                    static_cast<off_t>(value_run.count * geometry_.element_bytes(value_run.variable)),
                    POSIX_FADV_WILLNEED);
  }
}

void ClassicBackend::flush_to_peers() {
  const bool was_unflushed = std::exchange(unflushed_, false);
  if (was_unflushed && has_separate_caches()) {
    const PhaseTimer timed(Phase::flush);
    failed_flush_.watch([&] { write_together([&] { file_.sync(options_.name); }); });
    drop_cache(file_);
  }
}

// Brings the file's size up to date, once the other nodes' values have arrived. Validators want the last
// padding too.
void ClassicBackend::update_size() {
  if (!header_.is_written()) {
    return;
  }
  flush_to_peers();
  const std::uint64_t size = geometry_.file_size(records_);
  write_together([&] {
    if (group_.rank() == 0 && file_.size(options_.name) < size) {
      file_.resize(size, options_.name);
    }
    options_.journal->note_layout({.begin = 0, .end = geometry_.header_size()}, size);
  });
  stored_size_ = size;
}

// Other programs see the records that are counted, so all of them must have their values or fill.
void ClassicBackend::update_size_and_count(bool last) {
  update_size();
  if (header_.is_written() && counted_records_ != records_) {
    write_together([&] {
      if (group_.rank() == 0) {
        write_record_count(last);
      }
    });
    counted_records_ = records_;
  }
  if (last) {
    write_together([&] { show_signature(true); });
  }
}

// A file that was never synced begins with a zero, so that no program takes it for netCDF under any name.
void ClassicBackend::show_signature(bool shown) {
  if (signature_withheld_ == shown) {
    const std::array first{shown ? std::byte{'C'} : std::byte{0}};
    file_.write(first, 0, "write the header of", options_.name);
    signature_withheld_ = !shown;
  }
}

void ClassicBackend::write_record_count(bool last) {
  const std::string count = encode_record_count(options_.format, records_);
  const Journal::Overwrite overwrite{.offset = record_count_offset, .bytes = std::as_bytes(std::span(count))};
  options_.journal->record(file_, {&overwrite, 1}, last);
  file_.write(overwrite.bytes, overwrite.offset, "write the number of records of", options_.name);
}

void ClassicBackend::flush() {
  failed_flush_.rethrow();
  if (options_.writable) {
    update_size_and_count(true);
    flushed_records_ = records_;
    write_failed_ = false;
  }
}

// Cuts off the records that were added since the last flush(), because one whose write failed would read as
// zeros.
void ClassicBackend::withdraw_unflushed_records() {
  records_ = counted_records_ = flushed_records_;
  stored_size_ = geometry_.file_size(records_);
  group_.on_first([&] {
    write_record_count(false);
    file_.resize(stored_size_, options_.name);
  });
}

void ClassicBackend::release(const std::function<void()>& finish) {
  proto::FirstFailure failure;
  if (options_.writable && !bad_header_.happened()) {
    failure.guard([&] {
      if (write_failed_) {
        flush_to_peers();
      } else {
        finish();
      }
    });
  }
  if (write_failed_ && !bad_header_.happened()) {
    failure.guard([&] { withdraw_unflushed_records(); });
  }
  failure.guard([&] { reservation_.trim(options_.path, stored_size_); });
  file_ = {};
  failure.rethrow();
}

class ClassicDriver final : public Driver {
 public:
  explicit ClassicDriver(const AggregatorGroup& group) : group_(group) {}

  std::unique_ptr<Backend> create(const BackendOptions& options, const proto::Schema& schema) override {
    return std::make_unique<ClassicBackend>(group_, options, schema, buffer_);
  }

  std::unique_ptr<Backend> open(const BackendOptions& options, proto::Schema& schema) override {
    auto backend = std::make_unique<ClassicBackend>(group_, options, schema, buffer_);
    backend->load(schema);
    return backend;
  }

 private:
  const AggregatorGroup& group_;
  std::vector<std::byte> buffer_;  // for the transfers of all files
};

}  // namespace
}  // namespace millrace::server::classic

std::unique_ptr<millrace::server::Driver> millrace::server::classic_driver(const AggregatorGroup& group) {
  return std::make_unique<classic::ClassicDriver>(group);
}
