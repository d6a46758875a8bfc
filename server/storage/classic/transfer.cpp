#include "server/storage/classic/transfer.hpp"

#include <pnetcdf.h>

#include <algorithm>
#include <array>
#include <vector>

#include "proto/errors.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::size_t most_extents = 4096;  // in one wait, for each of which PnetCDF allocates

std::string verb_of(Direction direction) {
  return direction == Direction::write ? "write" : "read";
}

// The requests of one wait. A failure is kept until all waits are over, so that none misses a collective.
class Requests {
 public:
  Requests(const Dataset& dataset, const proto::Schema& schema, Direction direction)
      : dataset_(dataset), schema_(schema), direction_(direction) {}

  bool failed() const { return failure_.has_value(); }
  const std::optional<Error>& failure() const { return failure_; }

  void post(proto::VariableId variable, const proto::Slab& slab, std::byte* values) {
    const std::vector<MPI_Offset> start(slab.start.begin(), slab.start.end());
    const std::vector<MPI_Offset> count(slab.count.begin(), slab.count.end());
    const std::vector<MPI_Offset> stride(slab.stride.begin(), slab.stride.end());
    const bool strided = std::ranges::any_of(stride, [](MPI_Offset step) { return step != 1; });
    const MPI_Offset* steps = strided ? stride.data() : nullptr;
    const auto id = static_cast<int>(variable);
    int request = NC_REQ_NULL;
    first_ = first_.value_or(variable);
    last_ = variable;
    // Without a data type, the buffer has the variable's own.
    note(direction_ == Direction::write ? ncmpi_iput_vars(dataset_.id(), id, start.data(), count.data(),
                                                          steps, values, 0, MPI_DATATYPE_NULL, &request)
                                        : ncmpi_iget_vars(dataset_.id(), id, start.data(), count.data(),
                                                          steps, values, 0, MPI_DATATYPE_NULL, &request));
  }

  void post(const Extent& extent) {
    const bool has_records = schema_.has_records(extent.variable);
    const std::size_t element_bytes = size_of(schema_[extent.variable].type);
    std::byte* values = extent.data;
    for (proto::Slab& slab :
         proto::slabs_of_range(schema_.record_shape(extent.variable), extent.first, extent.count)) {
      if (has_records) {
        slab.start.insert(slab.start.begin(), extent.record);
        slab.count.insert(slab.count.begin(), 1);
        slab.stride.push_back(1);
      }
      post(extent.variable, slab, values);
      values += proto::element_count(slab.count) * element_bytes;
    }
  }

  // For all at once: waiting for only some leaves PnetCDF's record count wrong.
  void wait() {
    const auto wait_for_all = dataset_.collective() ? ncmpi_wait_all : ncmpi_wait;
    note(dataset_.status_of([&] { return wait_for_all(dataset_.id(), NC_REQ_ALL, nullptr, nullptr); }));
    first_.reset();
  }

  void agree() const {
    if (const auto failure = dataset_.team().agree(failure_)) {
      throw Error(*failure);
    }
  }

 private:
  void note(int status) {
    if (status == NC_NOERR || failure_) {
      return;
    }
    try {
      dataset_.check(status, first_ ? action_on(schema_, direction_, *first_, last_) : verb_of(direction_));
    } catch (const Error& error) {
      failure_ = error;
    }
  }

  const Dataset& dataset_;
  const proto::Schema& schema_;
  Direction direction_;
  std::optional<proto::VariableId> first_;
  proto::VariableId last_{};
  std::optional<Error> failure_;
};

// Cuts the extents into waits of at most `most_bytes`. A long extent is cut at multiples of that in the file,
// so that its writes are aligned.
std::vector<std::vector<Extent>> plan_waits(const Geometry& geometry, std::span<const Extent> extents,
                                            std::uint64_t most_bytes) {
  std::vector<std::vector<Extent>> waits;
  std::uint64_t room = 0;
  for (Extent rest : extents) {
    const std::uint64_t element_bytes = geometry.element_bytes(rest.variable);
    while (rest.count > 0) {
      const std::uint64_t to_boundary = most_bytes - geometry.address(rest) % most_bytes;
      const Extent piece =
          rest.part(0, std::min(rest.count, proto::divide_up(to_boundary, element_bytes)), element_bytes);
      const std::uint64_t bytes = piece.count * element_bytes;
      if (bytes > room || waits.back().size() == most_extents) {
        waits.emplace_back();
        room = most_bytes;
      }
      waits.back().push_back(piece);
      room -= bytes;
      rest = rest.part(piece.count, rest.count - piece.count, element_bytes);
    }
  }
  return waits;
}

}  // namespace

std::string action_on(const proto::Schema& schema, Direction direction, proto::VariableId first,
                      proto::VariableId last) {
  return verb_of(direction) +
         (first == last ? " variable '" : " variables '" + schema[first].name + "' to '") +
         schema[last].name + "' of";
}

void count_record(const Dataset& dataset, const proto::Schema& schema, const Extent& extent) {
  const std::size_t width = size_of(schema[extent.variable].type);
  std::array<std::byte, sizeof(double)> value{};
  const Extent last = extent.part(extent.count - 1, 1, width);
  last.copy_to(value.data(), width);
  Requests requests(dataset, schema, Direction::write);
  requests.post({last.variable, last.record, last.first, 1, value.data()});
  requests.wait();
  if (requests.failed()) {
    throw Error(*requests.failure());
  }
}

void transfer_extents(const Dataset& dataset, const proto::Schema& schema, const Geometry& geometry,
                      Direction direction, std::span<const Extent> mine) {
  auto waits = plan_waits(geometry, mine, wait_bytes(dataset.options()));
  std::uint64_t most = waits.size();
  dataset.team().maximum({&most, 1});
  waits.resize(most);
  Requests requests(dataset, schema, direction);
  for (std::vector<Extent>& extents : waits) {
    std::vector<std::vector<std::byte>> assembled;
    for (Extent& extent : extents) {
      if (const std::size_t width = geometry.element_bytes(extent.variable); extent.source != nullptr) {
        extent.copy_to(assembled.emplace_back(extent.count * width).data(), width);
        extent.data = assembled.back().data();
      }
      if (!requests.failed()) {
        requests.post(extent);
      }
    }
    requests.wait();
  }
  requests.agree();
}

void transfer_slab(const Dataset& dataset, const proto::Schema& schema, Direction direction,
                   proto::VariableId variable, const proto::Slab& slab, std::byte* values) {
  // MPI-IO lists the pieces of a scattered request, at 16 bytes or more for each.
  constexpr std::uint64_t most_elements = 1U << 16;
  const std::uint64_t elements = proto::element_count(slab.count);
  const std::size_t element_bytes = size_of(schema[variable].type);
  Requests requests(dataset, schema, direction);
  for (std::uint64_t first = 0; first < elements; first += most_elements) {
    if (dataset.team().rank() == 0 && !requests.failed()) {
      for (const auto& part : proto::part_of_slab(slab, first, std::min(most_elements, elements - first))) {
        requests.post(variable, part, values);
        values += proto::element_count(part.count) * element_bytes;
      }
    }
    requests.wait();
  }
  requests.agree();
}

}  // namespace millrace::server::classic
