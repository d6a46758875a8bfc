#include "server/system/aggregator_group.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "proto/base/errors.hpp"
#include "server/system/timeline.hpp"

// MPI's own errors are left fatal: a server that lost its communicator cannot agree on anything.

namespace millrace::server {
namespace {

constexpr std::size_t largest_message = 1U << 30;  // counts are ints
constexpr int large_tag = 0;
constexpr int small_tag = 1;

class ScatteredBytes {
 public:
  void add(std::span<std::byte> bytes) {
    MPI_Get_address(bytes.data(), &addresses_.emplace_back());
    lengths_.push_back(static_cast<int>(bytes.size()));
  }

  MPI_Datatype commit_type() const {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed(static_cast<int>(lengths_.size()), lengths_.data(), addresses_.data(), MPI_BYTE,
                             &type);
    MPI_Type_commit(&type);
    return type;
  }

 private:
  std::vector<MPI_Aint> addresses_;
  std::vector<int> lengths_;
};

// Blocking MPI calls spin, and a sidecar shares its cores with the model. So after a short spin this sleeps
// between tests, for a growing fraction of the time already waited.
void wait_for(std::span<MPI_Request> requests) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0;;) {
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) {
      return;
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 100us) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, 1ms));
    } else {
      std::this_thread::yield();
    }
  }
}

void reduce(MPI_Comm comm, std::span<std::uint64_t> values, MPI_Op operation) {
  const PhaseTimer timed(Phase::wait);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_UINT64_T, operation, comm,
                 &request);
  wait_for({&request, 1});
}

std::span<std::byte> bytes_of(const std::string& text) {
  return {reinterpret_cast<std::byte*>(const_cast<char*>(text.data())), text.size()};
}

}  // namespace

AggregatorGroup::AggregatorGroup(MPI_Comm comm) : comm_(comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  rank_ = static_cast<std::uint32_t>(rank);
  size_ = static_cast<std::uint32_t>(size);
}

std::optional<Error> AggregatorGroup::agree(const std::optional<Error>& mine) const {
  const std::uint64_t from_the_end = largest(mine ? size_ - rank_ : 0);
  if (from_the_end == 0) {
    return std::nullopt;
  }
  std::string encoded = mine ? static_cast<char>(mine->code()) + std::string(mine->what()) : std::string();
  broadcast(encoded, size_ - static_cast<std::uint32_t>(from_the_end));
  return Error(static_cast<ErrorCode>(encoded.front()), encoded.substr(1));
}

void AggregatorGroup::together(const std::function<void()>& work) const {
  std::optional<Error> mine;
  try {
    work();
  } catch (const Error& error) {
    mine = error;
  } catch (const std::exception& error) {
    mine.emplace(ErrorCode::storage, proto::reason_of(error));
  }
  if (const auto failure = agree(mine)) {
    throw Error(*failure);
  }
}

void AggregatorGroup::on_first(const std::function<void()>& work) const {
  together([&] {
    if (rank_ == 0) {
      work();
    }
  });
}

std::uint64_t AggregatorGroup::largest(std::uint64_t mine) const {
  maximum({&mine, 1});
  return mine;
}

void AggregatorGroup::maximum(std::span<std::uint64_t> values) const {
  reduce(comm_, values, MPI_MAX);
}

void AggregatorGroup::sum(std::span<std::uint64_t> values) const {
  reduce(comm_, values, MPI_SUM);
}

void AggregatorGroup::broadcast(std::string& bytes, std::uint32_t root) const {
  const std::uint64_t size = largest(rank_ == root ? bytes.size() : 0);
  bytes.resize(size);
  for (std::size_t done = 0; done < size; done += largest_message) {
    const auto count = static_cast<int>(std::min<std::size_t>(largest_message, size - done));
    MPI_Bcast(bytes.data() + done, count, MPI_BYTE, static_cast<int>(root), comm_);
  }
}

std::vector<std::string> AggregatorGroup::all_to_all(const std::vector<std::string>& outgoing) const {
  std::vector<std::uint64_t> sizes_out(size_);
  std::vector<std::uint64_t> sizes_in(size_);
  std::ranges::transform(outgoing, sizes_out.begin(), &std::string::size);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ialltoall(sizes_out.data(), 1, MPI_UINT64_T, sizes_in.data(), 1, MPI_UINT64_T, comm_, &request);
  wait_for({&request, 1});

  std::vector<std::string> incoming(size_);
  std::vector<PeerBuffer> sends;
  std::vector<PeerBuffer> receives;
  for (std::uint32_t peer = 0; peer < size_; ++peer) {
    incoming[peer].resize(sizes_in[peer]);
    sends.push_back({.peer = peer, .bytes = bytes_of(outgoing[peer])});
    receives.push_back({.peer = peer, .bytes = bytes_of(incoming[peer])});
  }
  exchange(sends, receives);
  return incoming;
}

void AggregatorGroup::exchange(std::span<const PeerBuffer> sends,
                               std::span<const PeerBuffer> receives) const {
  if (sends.empty() && receives.empty()) {
    return;
  }
  PhaseTimer timed(Phase::exchange);
  std::vector<MPI_Request> requests;
  const auto post = [&](std::span<const PeerBuffer> peer_buffers, auto start) {
    std::map<std::uint32_t, ScatteredBytes> small;
    for (const PeerBuffer& peer_buffer : peer_buffers) {
      timed.count(peer_buffer.bytes.size());
      if (peer_buffer.bytes.size() < least_own_message) {
        if (!peer_buffer.bytes.empty()) {
          small[peer_buffer.peer].add(peer_buffer.bytes);
        }
        continue;
      }
      for (std::size_t done = 0; done < peer_buffer.bytes.size(); done += largest_message) {
        const auto count = static_cast<int>(std::min(largest_message, peer_buffer.bytes.size() - done));
        start(peer_buffer.bytes.data() + done, count, MPI_BYTE, static_cast<int>(peer_buffer.peer), large_tag,
              comm_, &requests.emplace_back());
      }
    }
    for (const auto& [peer, bytes] : small) {
      MPI_Datatype type = bytes.commit_type();
      start(MPI_BOTTOM, 1, type, static_cast<int>(peer), small_tag, comm_, &requests.emplace_back());
      MPI_Type_free(&type);
    }
  };
  post(receives, MPI_Irecv);
  post(sends, MPI_Isend);
  wait_for(requests);
}

}  // namespace millrace::server
