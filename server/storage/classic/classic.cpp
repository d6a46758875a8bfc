// CDF-1, CDF-2 and CDF-5, through PnetCDF.

#include <fcntl.h>
#include <pnetcdf.h>

#include <algorithm>

#include "proto/errors.hpp"
#include "proto/spelling.hpp"
#include "server/storage/backend.hpp"
#include "server/storage/classic/direct.hpp"
#include "server/storage/classic/geometry.hpp"
#include "server/storage/classic/header.hpp"
#include "server/storage/classic/outline.hpp"
#include "server/storage/classic/transfer.hpp"
#include "server/storage/reservation.hpp"
#include "server/storage/warning.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::uint64_t data_alignment = 512;

// What the files of one driver share.
struct Shared {
  std::vector<std::byte> buffer;
  bool wedged = false;
};

class ClassicBackend final : public Backend {
 public:
  ClassicBackend(const Team& team, const BackendOptions& options, const proto::Schema& schema, Shared& shared)
      : team_(team),
        schema_(schema),
        buffer_(shared.buffer),
        dataset_(team, options, shared.wedged),
        reservation_(team, options.name) {}

  void create() { dataset_.create(); }
  void open(proto::Schema& schema);

  void define() override;
  bool must_move_data() const override;
  Layout layout(proto::VariableId variable) const override;
  bool fills_itself(proto::VariableId /*variable*/) const override { return false; }
  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void read(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override;
  void read_ahead(const Extent& extent) override;
  void put(proto::VariableId variable, const proto::Slab& slab, std::string_view values) override;
  std::string get(proto::VariableId variable, const proto::Slab& slab) override;
  void flush() override;
  void close() override;
  void reopen(const std::filesystem::path& path) override;

 private:
  const BackendOptions& options() const { return dataset_.options(); }
  void redefine();
  std::optional<std::uint64_t> records_to_dislodge() const;
  std::uint64_t header_room(const Sizes& sizes) const;
  void reserve(std::uint64_t size);
  void check_intact() const;
  void check_length(std::uint64_t needed) const;
  void writing(const std::function<void()>& work);
  void write_directly(std::span<const Extent> mine);
  void prepare_reading();
  std::uint64_t stored_records() const;
  void settle();
  void withdraw_unflushed_records() const;

  const Team& team_;
  const proto::Schema& schema_;
  std::vector<std::byte>& buffer_;
  Dataset dataset_;
  Reservation reservation_;
  Header header_;
  Geometry geometry_;
  std::uint64_t records_ = 0;          // as of the last define()
  std::uint64_t flushed_records_ = 0;  // as of the last flush()
  std::uint64_t stored_size_ = 0;      // what needs no reserving
  bool settled_ = true;
  bool write_failed_ = false;        // since the last flush()
  std::optional<Error> bad_header_;  // PnetCDF's header and the file's may differ
};

void ClassicBackend::open(proto::Schema& schema) {
  team_.together([&] {
    if (team_.rank() == 0) {
      check_outline(Descriptor(options().path, O_RDONLY, "open", options().name), options().format,
                    options().name);
    }
  });
  try {
    dataset_.open(options().path);
    team_.together([&] {
      schema = read_header(dataset_);
      geometry_ = Geometry(dataset_, schema);
      records_ = record_count(schema);
      stored_size_ = geometry_.data_end(records_);
      check_length(stored_size_);
    });
  } catch (const Error& error) {
    dataset_.close();
    if (error.code() == ErrorCode::invalid) {  // a size overflowed
      proto::fail(ErrorCode::bad_file, "the header of '", options().name, "' is damaged: ", error.what());
    }
    throw;
  }
  header_ = Header(schema);
  flushed_records_ = records_;
}

void ClassicBackend::reopen(const std::filesystem::path& path) {
  check_intact();
  try {
    dataset_.open(path);
  } catch (const Error&) {
    dataset_.close();
    throw;
  }
}

void ClassicBackend::check_intact() const {
  if (bad_header_) {
    throw Error(*bad_header_);
  }
}

void ClassicBackend::check_length(std::uint64_t needed) const {
  if (const std::uint64_t size = dataset_.file().size(options().name); size < needed) {
    proto::fail(ErrorCode::bad_file, "'", options().name, "' is truncated: it has ", size,
                " bytes, and its header describes ", needed);
  }
}

void ClassicBackend::define() {
  check_intact();
  if (header_.is_behind(schema_)) {
    redefine();
  }
  const std::uint64_t records = record_count(schema_);
  reserve(geometry_.file_size(records));
  records_ = records;
}

bool ClassicBackend::must_move_data() const {
  return header_.is_behind(schema_) && geometry_.is_displaced_by(sizes_of(schema_), records_);
}

// When a record variable is added, PnetCDF 1.14.1 spreads the stored records out only if their start moves
// too, and otherwise garbles them. This gives that start, if it must be made to move.
std::optional<std::uint64_t> ClassicBackend::records_to_dislodge() const {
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

// PnetCDF moves the data whenever the room asked for is not there, so none is asked for while the header
// fits. A header that outgrew its room gets at least its own size again, which makes moves ever rarer.
std::uint64_t ClassicBackend::header_room(const Sizes& sizes) const {
  if (sizes.header <= geometry_.data_begin() || schema_.variables().empty()) {
    return 0;
  }
  const std::uint64_t room = std::max(options().header_reserve, geometry_.variables() > 0 ? sizes.header : 0);
  return proto::divide_up(proto::checked_sum(sizes.header, room), data_alignment) * data_alignment -
         sizes.header;
}

void ClassicBackend::redefine() {
  const Sizes sizes = sizes_of(schema_);
  std::uint64_t room = header_room(sizes);
  std::uint64_t record_room = 0;
  if (const auto start = records_to_dislodge(); start && sizes.fixed > 0) {
    record_room = *start + word - std::min(*start, geometry_.data_begin() + sizes.fixed);
  } else if (start && sizes.header <= *start) {
    room = *start + data_alignment - sizes.header;  // without fixed variables, only the header can push
  }
  reserve(geometry_.file_size_for(sizes, room, records_) + record_room);
  if (must_move_data() && team_.rank() == 0) {
    warn(proto::concat("new definitions move up to ",
                       proto::format_size(geometry_.data_end(records_) - geometry_.data_begin()), " of '",
                       options().name, "'; ",
                       sizes.header > geometry_.data_begin() ? "raise header_reserve"
                                                             : "add all variables before the first write"));
  }
  try {
    dataset_.begin_definitions();
    team_.together([&] { header_.catch_up(dataset_, schema_); });
    dataset_.end_definitions(room, record_room);
    team_.together([&] {
      geometry_ = Geometry(dataset_, schema_);
      if (options().verify && team_.rank() == 0) {
        verify_header(options(), schema_);
      }
    });
  } catch (const Error& error) {
    bad_header_ = error;
    throw;
  }
  settle();
}

void ClassicBackend::reserve(std::uint64_t size) {
  reservation_.claim(options().path, stored_size_, size);
}

Layout ClassicBackend::layout(proto::VariableId variable) const {
  return {.origin = geometry_.origin(variable),
          .record_stride = geometry_.record_stride(variable),
          .cell = options().stripe_size};
}

void ClassicBackend::writing(const std::function<void()>& work) {
  check_intact();
  settled_ = false;
  try {
    work();
  } catch (const Error&) {
    write_failed_ = true;
    throw;
  }
}

void ClassicBackend::write(std::span<const proto::VariableId> /*variables*/, std::span<const Extent> mine) {
  writing([&] {
    if (dataset_.collective()) {
      transfer_extents(dataset_, schema_, geometry_, Direction::write, mine);
    } else {
      team_.together([&] { write_directly(mine); });
    }
  });
}

// Records lie behind everything else, so the last extent is of the last record.
void ClassicBackend::write_directly(std::span<const Extent> mine) {
  DirectTransfer(dataset_, schema_, geometry_, buffer_).write(mine);
  if (!mine.empty() && schema_.has_records(mine.back().variable) && mine.back().record >= stored_records()) {
    count_record(dataset_, schema_, mine.back());
  }
}

void ClassicBackend::put(proto::VariableId variable, const proto::Slab& slab, std::string_view values) {
  std::string copy(values);  // PnetCDF swaps in place
  writing([&] {
    transfer_slab(dataset_, schema_, Direction::write, variable, slab,
                  reinterpret_cast<std::byte*>(copy.data()));
  });
}

void ClassicBackend::prepare_reading() {
  check_intact();
  if (!settled_) {
    settle();
  }
}

void ClassicBackend::read(std::span<const proto::VariableId> /*variables*/, std::span<const Extent> mine) {
  prepare_reading();
  const Extent last = mine.empty() ? Extent() : mine.back();
  const std::uint64_t end =
      mine.empty() ? 0 : geometry_.address({last.variable, last.record, last.first + last.count});
  if (dataset_.collective()) {
    team_.together([&] { check_length(end); });
    transfer_extents(dataset_, schema_, geometry_, Direction::read, mine);
    return;
  }
  team_.together([&] {
    if (!DirectTransfer(dataset_, schema_, geometry_, buffer_).read(mine)) {
      check_length(end);
      proto::fail(ErrorCode::storage, "cannot read '", options().name,
                  "': the file system ends it before byte ", end);
    }
  });
}

std::string ClassicBackend::get(proto::VariableId variable, const proto::Slab& slab) {
  prepare_reading();
  team_.together(
      [&] { check_length(stored_size_); });  // MPI-IO does not take reading past the end for an error
  const std::uint64_t bytes = proto::element_count(slab.count) * geometry_.element_bytes(variable);
  std::string values(team_.rank() == 0 ? bytes : 0, '\0');
  transfer_slab(dataset_, schema_, Direction::read, variable, slab,
                reinterpret_cast<std::byte*>(values.data()));
  return values;
}

void ClassicBackend::read_ahead(const Extent& extent) {
  if (index_of(extent.variable) < geometry_.variables() && extent.count > 0) {
    ::posix_fadvise(dataset_.file().number(), static_cast<off_t>(geometry_.address(extent)),
                    static_cast<off_t>(extent.count * geometry_.element_bytes(extent.variable)),
                    POSIX_FADV_WILLNEED);
  }
}

std::uint64_t ClassicBackend::stored_records() const {
  int dimension = -1;
  MPI_Offset length = 0;
  dataset_.check(ncmpi_inq_unlimdim(dataset_.id(), &dimension), "count the records of");
  if (dimension >= 0) {
    dataset_.check(ncmpi_inq_dimlen(dataset_.id(), dimension, &length), "count the records of");
  }
  return static_cast<std::uint64_t>(length);
}

// Brings the file's record count up to date, and its size: a file that is shorter than its header says counts
// as truncated, and PnetCDF leaves out whatever was not written, the last padding included.
void ClassicBackend::settle() {
  writing([&] {
    dataset_.share_record_count();
    team_.together([&] {
      stored_size_ = geometry_.file_size(stored_records());
      if (team_.rank() != 0) {
        return;
      }
      const Descriptor& file = dataset_.file();
      if (file.size(options().name) < stored_size_) {
        file.resize(stored_size_, options().name);
      }
      if (options().verify && read_record_count(file, options()) != stored_records()) {
        write_record_count(file, options(), stored_records());
      }
    });
  });
  settled_ = true;
}

void ClassicBackend::flush() {
  if (options().writable) {
    settle();
    flushed_records_ = stored_records();
    write_failed_ = false;
  }
}

// PnetCDF counts a record even if writing it failed, and it would then read as zeros.
void ClassicBackend::withdraw_unflushed_records() const {
  team_.together([&] {
    if (team_.rank() == 0) {
      const Descriptor file(options().path, O_WRONLY, "repair", options().name);
      write_record_count(file, options(), flushed_records_);
      file.resize(geometry_.file_size(flushed_records_), options().name);
    }
  });
}

void ClassicBackend::close() {
  std::optional<Error> failure;
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      failure = failure.value_or(error);
    }
  };
  if (options().writable && !bad_header_ && !write_failed_) {
    attempt([&] { settle(); });
  }
  attempt([&] { dataset_.close(); });
  if (write_failed_ && !bad_header_) {
    attempt([&] { withdraw_unflushed_records(); });
  }
  attempt([&] { reservation_.trim(options().path); });
  if (failure) {
    throw Error(*failure);
  }
}

class ClassicDriver final : public Driver {
 public:
  explicit ClassicDriver(const Team& team) : team_(team) {}

  std::unique_ptr<Backend> create(const BackendOptions& options, const proto::Schema& schema) override {
    auto backend = std::make_unique<ClassicBackend>(team_, options, schema, shared_);
    backend->create();
    return backend;
  }

  std::unique_ptr<Backend> open(const BackendOptions& options, proto::Schema& schema) override {
    auto backend = std::make_unique<ClassicBackend>(team_, options, schema, shared_);
    backend->open(schema);
    return backend;
  }

  bool wedged() const override { return shared_.wedged; }

 private:
  const Team& team_;
  Shared shared_;
};

}  // namespace
}  // namespace millrace::server::classic

std::unique_ptr<millrace::server::Driver> millrace::server::classic_driver(const Team& team) {
  return std::make_unique<classic::ClassicDriver>(team);
}
