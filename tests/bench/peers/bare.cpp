// Settings: transport=shared|tcp. The limit of the path through Millrace's server: its copies and system
// calls, and nothing else. Ranks pack into staging, and two threads assemble, swap and store. There is no
// header, no check and no ZeroMQ. It reads only through shared memory, and only in the order in which it
// wrote, which it knows in advance.
#include <fcntl.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <span>
#include <system_error>
#include <thread>

#include "driver.hpp"
#include "proto/base/byte_order.hpp"
#include "proto/model/selection.hpp"

namespace peers {
namespace {

using millrace::proto::Selection;
using millrace::proto::Stores;
using millrace::proto::swap_bytes;

constexpr int aggregators = 2;                    // threads of the first ranks
constexpr std::size_t part_cells = 65536;         // so that a part stays in the cache
constexpr std::size_t batch_bytes = 4U << 20;     // of the file, for each signal
constexpr std::size_t staging_bytes = 64U << 20;  // on each rank
constexpr std::size_t prepared_fields = 32;       // whose staging is touched before the clock starts
constexpr std::size_t batches_read_ahead = 4;     // by each aggregator

void check(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

// What a rank holds of one part of a record.
struct Piece {
  Selection cells;
  Selection local;
};

std::vector<Piece> cut(std::span<const std::int64_t> indices, std::size_t cells) {
  std::vector<std::size_t> order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t local) { return indices[local]; });
  std::vector<std::array<millrace::proto::SelectionBuilder, 2>> builders((cells + part_cells - 1) /
                                                                         part_cells);
  for (const std::size_t local : order) {
    if (indices[local] >= 0) {
      builders[indices[local] / part_cells][0].add(indices[local] % part_cells, 1);
      builders[indices[local] / part_cells][1].add(local, 1);
    }
  }
  std::vector<Piece> pieces;
  pieces.reserve(builders.size());
  for (auto& [in_part, local] : builders) {
    pieces.push_back({.cells = std::move(in_part).finish(), .local = std::move(local).finish()});
  }
  return pieces;
}

struct Part {
  std::size_t map = 0;
  std::size_t number = 0;  // within its record
  std::size_t width = 0;
  std::size_t cells = 0;
  off_t address = 0;
  bool ends_record = false;
};

// Between a rank and an aggregator, at the start of the rank's staging.
struct Signals {
  sem_t filled;
  sem_t emptied;
};

class Bare : public Library {
 public:
  explicit Bare(const Settings& settings) : uses_tcp_(settings.at("transport") == "tcp") {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  void decompose(const Workload& workload) override {
    gather_maps(workload);
    plan_batches(workload);
    share_staging();
    if (uses_tcp_) {
      connect();
    }
  }

  void create(const std::string& path, const Workload&) override { begin(path, true); }
  void open(const std::string& path, const Workload&) override { begin(path, false); }
  void write(const Workload&, std::size_t, int, void* values) override {
    transfer(static_cast<std::byte*>(values));
  }
  void read(const Workload&, std::size_t, int, void* values) override {
    transfer(static_cast<std::byte*>(values));
  }
  void close() override {
    aggregator_ = {};
    is_first_file_ = false;
  }
  void finish() override { MPI_Win_free(&window_); }

 private:
  void gather_maps(const Workload& workload) {
    for (const Map& map : workload.maps) {
      cells_.push_back(
          std::accumulate(map.shape.begin(), map.shape.end(), std::size_t{1}, std::multiplies()));
      const std::size_t held = map.indices.size();  // the same on every rank
      std::vector<std::int64_t> all(held * size_);
      MPI_Allgather(map.indices.data(), static_cast<int>(held), MPI_INT64_T, all.data(),
                    static_cast<int>(held), MPI_INT64_T, MPI_COMM_WORLD);
      std::vector<std::vector<Piece>>& by_rank = pieces_.emplace_back(size_);
      for (int rank = 0; rank < size_; ++rank) {
        if (rank == rank_ || rank_ < aggregators) {
          by_rank[rank] = cut(std::span(all).subspan(rank * held, held), cells_.back());
        }
      }
    }
  }

  void plan_batches(const Workload& workload) {
    off_t address = 0;
    for (const Access& access : accesses(workload)) {
      const Field& field = workload.fields[access.field];
      if (static_cast<std::size_t>(address) >= batches_.size() * batch_bytes) {
        batches_.emplace_back();
      }
      const std::size_t cells = cells_[field.map];
      for (std::size_t first = 0; first < cells; first += part_cells) {
        const std::size_t count = std::min(part_cells, cells - first);
        batches_.back().push_back({.map = field.map,
                                   .number = first / part_cells,
                                   .width = field.width,
                                   .cells = count,
                                   .address = address,
                                   .ends_record = first + count == cells});
        address += static_cast<off_t>(count * field.width);
      }
    }
    for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
      slot_bytes_ = std::max<std::uint64_t>(slot_bytes_, bytes_of(batch, rank_));
    }
    MPI_Allreduce(MPI_IN_PLACE, &slot_bytes_, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    if (slot_bytes_ * aggregators * batches_read_ahead > staging_bytes) {
      throw std::length_error("the workload's records are too large for this driver's staging");
    }
  }

  void share_staging() {
    void* own = nullptr;
    MPI_Win_allocate_shared(sizeof(Signals) * aggregators + staging_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            static_cast<void*>(&own), &window_);
    signals_.resize(size_);
    for (int rank = 0; rank < size_; ++rank) {
      MPI_Aint bytes = 0;
      int unit = 0;
      MPI_Win_shared_query(window_, rank, &bytes, &unit, static_cast<void*>(&signals_[rank]));
    }
    std::memset(own, 0,
                std::min(staging_bytes, prepared_fields * std::ranges::max(cells_) / size_ * sizeof(double)));
    for (Signals& each : std::span(signals_[rank_], aggregators)) {
      check(sem_init(&each.filled, 1, 0) == 0 && sem_init(&each.emptied, 1, 0) == 0);
    }
  }

  void connect() {
    for (int aggregator = 0; aggregator < aggregators; ++aggregator) {
      sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
      auto* const generic = reinterpret_cast<sockaddr*>(&address);
      socklen_t length = sizeof address;
      const int listener = socket(AF_INET, SOCK_STREAM, 0);
      check(bind(listener, generic, length) == 0 && listen(listener, size_) == 0 &&
            getsockname(listener, generic, &length) == 0);
      MPI_Bcast(&address, sizeof address, MPI_BYTE, aggregator, MPI_COMM_WORLD);
      for (int rank = 0; rank < size_; ++rank) {
        if (rank == rank_) {
          to_aggregators_.push_back(socket(AF_INET, SOCK_STREAM, 0));
          check(::connect(to_aggregators_.back(), generic, length) == 0);
        }
        if (rank_ == aggregator) {
          from_ranks_.push_back(accept(listener, nullptr, nullptr));
        }
        MPI_Barrier(MPI_COMM_WORLD);
      }
      ::close(listener);
    }
  }

  const Piece& piece(const Part& part, int rank) const { return pieces_[part.map][rank][part.number]; }

  std::size_t bytes_of(std::size_t batch, int rank) const {
    std::size_t bytes = 0;
    for (const Part& part : batches_[batch]) {
      bytes += piece(part, rank).cells.size() * part.width;
    }
    return bytes;
  }

  // The batches go round this many slots of a rank's staging.
  std::size_t slots() const {
    return aggregators * (uses_tcp_  ? 1
                          : writing_ ? staging_bytes / slot_bytes_ / aggregators
                                     : batches_read_ahead);
  }

  std::byte* slot(std::size_t batch, int rank) const {
    return reinterpret_cast<std::byte*>(signals_[rank] + aggregators) + batch % slots() * slot_bytes_;
  }

  // At a slot's first use, one call costs less than a fault for each page.
  void map_pages(std::size_t batch, int rank, int advice) const {
    if (is_first_file_ && batch < slots() && !uses_tcp_) {
      const std::size_t before = reinterpret_cast<std::uintptr_t>(slot(batch, rank)) % getpagesize();
      madvise(slot(batch, rank) - before, before + slot_bytes_, advice);
    }
  }

  // The side that fills a slot and the side that empties it call these around their copies.
  void acquire(std::size_t batch, int rank, bool fills) const {
    Signals& signals = signals_[rank][batch % aggregators];
    check(uses_tcp_ || (fills && batch < slots()) ||
          sem_wait(fills ? &signals.emptied : &signals.filled) == 0);
  }
  void release(std::size_t batch, int rank, bool fills) const {
    Signals& signals = signals_[rank][batch % aggregators];
    check(uses_tcp_ || (!fills && batch + slots() >= batches_.size()) ||
          sem_post(fills ? &signals.filled : &signals.emptied) == 0);
  }

  void begin(const std::string& path, bool writing) {
    writing_ = writing;
    batch_ = 0;
    if (rank_ < aggregators) {
      aggregator_ = std::jthread([this, path] { aggregate(path); });
    }
  }

  // Packs or unpacks one record.
  void transfer(std::byte* values) {
    if (part_ == 0) {
      acquire(batch_, rank_, writing_);
      packed_ = slot(batch_, rank_);
      map_pages(batch_, rank_, MADV_POPULATE_WRITE);
    }
    for (bool more = true; more; ++part_) {
      const Part& part = batches_[batch_][part_];
      const Selection& local = piece(part, rank_).local;
      writing_ ? local.gather(values, packed_, part.width, uses_tcp_ ? Stores::cached : Stores::streaming)
               : local.scatter(packed_, values, part.width, Stores::streaming);
      packed_ += local.size() * part.width;
      more = !part.ends_record;
    }
    if (part_ == batches_[batch_].size()) {
      const ssize_t bytes = packed_ - slot(batch_, rank_);
      check(!uses_tcp_ ||
            send(to_aggregators_[batch_ % aggregators], slot(batch_, rank_), bytes, 0) == bytes);
      release(batch_++, rank_, writing_);
      part_ = 0;
    }
  }

  void aggregate(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDWR | O_CREAT, 0600);
    check(file >= 0);
    received_.resize(uses_tcp_ ? size_ * slot_bytes_ : 0);
    std::vector<std::byte*> packed(size_);
    for (std::size_t batch = rank_; batch < batches_.size(); batch += aggregators) {
      for (int rank = 0; rank < size_; ++rank) {
        acquire(batch, rank, !writing_);
        map_pages(batch, rank, MADV_POPULATE_READ);
        packed[rank] = uses_tcp_ ? &received_[rank * slot_bytes_] : slot(batch, rank);
        const auto bytes = static_cast<ssize_t>(bytes_of(batch, rank));
        check(!uses_tcp_ || recv(from_ranks_[rank], packed[rank], bytes, MSG_WAITALL) == bytes);
      }
      for (const Part& part : batches_[batch]) {
        move_part(file, part, packed);
      }
      for (int rank = 0; rank < size_; ++rank) {
        release(batch, rank, !writing_);
      }
    }
    check(fsync(file) == 0 && ::close(file) == 0);
  }

  void move_part(int file, const Part& part, std::span<std::byte*> packed) {
    std::byte* const values = buffer_.data();
    const auto bytes = static_cast<ssize_t>(part.cells * part.width);
    if (!writing_) {
      check(pread(file, values, bytes, part.address) == bytes);
      swap_bytes(values, values, part.cells, part.width);
    }
    for (int rank = 0; rank < size_; ++rank) {
      const Selection& cells = piece(part, rank).cells;
      writing_ ? cells.scatter_within({.begin = 0, .end = part.cells}, packed[rank], values, part.width)
               : cells.gather(values, packed[rank], part.width, Stores::streaming);
      packed[rank] += cells.size() * part.width;
    }
    if (writing_) {
      swap_bytes(values, values, part.cells, part.width);
      check(pwrite(file, values, bytes, part.address) == bytes);
    }
  }

  bool uses_tcp_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<std::size_t> cells_;                       // by map
  std::vector<std::vector<std::vector<Piece>>> pieces_;  // by map, rank and part
  std::vector<std::vector<Part>> batches_;               // the aggregators take them in turn
  std::uint64_t slot_bytes_ = 0;
  MPI_Win window_ = MPI_WIN_NULL;
  std::vector<Signals*> signals_;  // by rank
  std::vector<int> to_aggregators_;
  std::vector<int> from_ranks_;

  bool is_first_file_ = true;
  bool writing_ = false;
  std::size_t batch_ = 0;  // the rank's place
  std::size_t part_ = 0;
  std::byte* packed_ = nullptr;

  std::vector<std::byte> received_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(part_cells * sizeof(double));
  std::jthread aggregator_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<Bare>(settings);
}

}  // namespace peers
