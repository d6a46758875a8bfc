// The FormatBackend for CDF-1, CDF-2 and CDF-5: the order in which a file's header, values, size and number
// of records are stored. PnetCDF lays a file out, on aggregator 0, and all aggregators move the values.

#include <fcntl.h>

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
#include "server/storage/classic/header_watch.hpp"
#include "server/storage/classic/value_io.hpp"
#include "server/system/log.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server::classic {
namespace {

class ClassicBackend final : public FormatBackend {
 public:
  ClassicBackend(const AggregatorGroup& group, BackendOptions options, proto::Schema& schema,
                 std::vector<std::byte>& buffer)
      : group_(group),
        options_(std::move(options)),
        schema_(schema),
        buffer_(buffer),
        reservation_(group, options_) {
    open_descriptor();
    if (options_.exists) {
      load(schema);
    }
  }

  void define() override;
  bool must_move_data() const override;
  Layout layout(proto::VariableId variable) const override;
  bool fills_itself(proto::VariableId /*variable*/) const override { return false; }
  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override;
  void put(proto::VariableId variable, const Slabs& slabs) override;
  std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs) override;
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
  void load(proto::Schema& schema);
  void redefine();
  void write_header(Room room);
  void broadcast_geometry(std::vector<std::uint64_t> offsets);
  void fill_missing_end();
  void write_together(const std::function<void()>& work);
  ClassicValueIo values() { return {file_, options_, schema_, geometry_, records_, buffer_}; }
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
  HeaderWatch watch_{file_, options_, schema_, geometry_};
  std::uint64_t records_ = 0;          // as of the last define()
  std::uint64_t counted_records_ = 0;  // in the header
  std::uint64_t flushed_records_ = 0;  // as of the last flush()
  std::uint64_t stored_size_ = 0;      // the bytes before this offset need no reserving
  bool signature_withheld_ = false;    // on aggregator 0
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
    watch_.start();
    offsets = load_header(file_, options_, schema);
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

// Values that lie past the end of the file would turn into zeros as soon as it grows.
void ClassicBackend::fill_missing_end() {
  std::uint64_t size = 0;
  group_.on_first([&] { size = file_.size(options_.name); });
  size = group_.largest(size);
  if (size >= stored_size_) {
    return;
  }
  reservation_.claim(size, stored_size_);
  group_.on_first([&] {
    log_warning(proto::concat(
        "'", options_.name, "' ends ", proto::format_size(stored_size_ - size),
        " before its last value. That part was never written, or was cut off, and now gets fill values"));
    values().fill_from(size);
    file_.sync(options_.name);
  });
  if (options_.caching == Caching::separate) {
    drop_cache(file_);
  }
}

void ClassicBackend::reopen(const std::filesystem::path& path) {
  bad_header_.rethrow();
  options_.path = path;
  open_descriptor();
}

void ClassicBackend::define() {
  bad_header_.rethrow();
  if (header_.is_behind(schema_)) {
    redefine();
  }
  const std::uint64_t records = record_count(schema_);
  reservation_.claim(stored_size_, geometry_.file_size(records));
  records_ = records;
}

bool ClassicBackend::must_move_data() const {
  return header_.is_behind(schema_) && geometry_.is_displaced_by(sizes_of(schema_), records_);
}

void ClassicBackend::redefine() {
  const bool moves = must_move_data();
  constexpr std::uint64_t least_notable_bytes = 16U << 20;
  if (moves && group_.rank() == 0 &&
      geometry_.data_end(records_) - geometry_.data_begin() >= least_notable_bytes) {
    log_warning(proto::concat("new definitions move up to ",
                              proto::format_size(geometry_.data_end(records_) - geometry_.data_begin()),
                              " of '", options_.name, "'; ",
                              sizes_of(schema_).header > geometry_.data_begin()
                                  ? "raise header_reserve"
                                  : "add all variables before the first write"));
  }
  if (moves) {
    update_size_and_count(false);  // PnetCDF moves the records that the header counts
  } else {
    update_size();
  }
  write_header(geometry_.room_for(schema_, records_, options_.header_reserve));
  for (std::uint32_t i = 0; moves && i < geometry_.variables(); ++i) {
    options_.unflushed->note_variable(proto::VariableId{i});  // aggregator 0 has written the moved values
  }
  update_size();
}

// ncmpi_create empties the file, so space is reserved only after the dataset is open.
void ClassicBackend::write_header(Room room) {
  const std::uint64_t size = geometry_.file_size_for(sizes_of(schema_), room, records_);
  std::optional<Dataset> dataset;
  group_.on_first([&] {
    show_signature(true);
    dataset.emplace(options_, header_.is_written() ? Dataset::Purpose::redefine : Dataset::Purpose::create);
    header_.catch_up(*dataset, schema_);
  });
  if (must_move_data()) {
    reservation_.claim_for_move(size);
  } else {
    reservation_.claim(stored_size_, size);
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
        dataset->end_definitions(room.after_header, room.before_records);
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
          .targets = options_.targets,
          .reads_long_runs = true};
}

// `work` runs on every aggregator, and is not collective.
void ClassicBackend::write_together(const std::function<void()>& work) {
  bad_header_.rethrow();
  try {
    group_.together(work);
  } catch (const Error&) {
    write_failed_ = true;
    throw;
  }
}

void ClassicBackend::write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  for (const proto::VariableId variable : variables) {
    options_.unflushed->note_variable(variable);
  }
  write_together([&] { values().write(mine); });
}

void ClassicBackend::put(proto::VariableId variable, const Slabs& slabs) {
  options_.unflushed->note_variable(variable);
  write_together([&] {
    if (group_.rank() == 0) {
      values().put(variable, slabs);
    }
  });
}

void ClassicBackend::read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  bad_header_.rethrow();
  group_.together([&] {
    values().read(mine);
    if (group_.rank() == 0 && !options_.writable) {
      watch_.check(variables);
    }
  });
}

std::vector<std::string> ClassicBackend::get(proto::VariableId variable, const Slabs& slabs) {
  bad_header_.rethrow();
  std::vector<std::string> all;
  group_.on_first([&] {
    all = values().get(variable, slabs);
    if (!options_.writable) {
      watch_.check({&variable, 1});
    }
  });
  return all;
}

void ClassicBackend::flush_to_peers() {
  const bool was_unflushed = options_.unflushed->has_variables();
  options_.unflushed->clear();
  if (was_unflushed && options_.caching == Caching::separate) {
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
  failure.guard([&] { reservation_.trim(stored_size_); });
  file_ = {};
  failure.rethrow();
}

}  // namespace
}  // namespace millrace::server::classic

millrace::server::Driver millrace::server::classic_driver(const AggregatorGroup& group) {
  const auto buffer = std::make_shared<std::vector<std::byte>>();  // for the values of all files
  return [&group, buffer](const BackendOptions& options, proto::Schema& schema) {
    return std::make_unique<classic::ClassicBackend>(group, options, schema, *buffer);
  };
}
