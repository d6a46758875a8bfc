#include "server/storage/hdf5/chunks/addresses.hpp"

#include <algorithm>

#include "proto/wire/values.hpp"
#include "server/storage/hdf5/chunks/chunk_tails.hpp"
#include "server/storage/hdf5/chunks/root_messages.hpp"
#include "server/storage/hdf5/geometry/room.hpp"
#include "server/storage/hdf5/hdf5.pb.h"

namespace millrace::server::hdf5 {
namespace {

using wire::ChunkRequest;
using wire::from_wire;

proto::VariableId variable_of(const ChunkRequest& request) {
  return proto::VariableId{request.variable()};
}

std::vector<proto::Range> written_runs(const Netcdf4File& nc_file, const ChunkTask& task) {
  const Box reachable = reachable_part(nc_file[task.variable], task.chunk.start);
  RangeSet runs;
  for (const BoxValues* block : task.blocks) {
    for_each_run(overlap(nc_file, task, *block), reachable, reachable,
                 [&](std::uint64_t first, std::uint64_t, std::uint64_t count) {
                   runs.insert({.begin = first, .end = first + count});
                 });
  }
  return runs.within({.begin = 0, .end = reachable.elements()});
}

// An aggregator's run of compressed chunks starts on a stripe if that costs at most one byte of padding for
// this many bytes of the run.
constexpr std::uint64_t bytes_per_padding = 100;

// A stand-in for the writer when each stripe is written by the aggregator that serves its storage target.
constexpr std::uint32_t writer_by_target = UINT32_MAX - 1;

// What aggregator 0 decides about a bundle.
enum Verdict : std::uint64_t { granted, granted_after_flush, ask_again_after_flush };

// One bundle of every aggregator's requests, and their answers.
class AddressExchange {
 public:
  AddressExchange(Netcdf4File& nc_file, ChunkIndex& index, std::span<ChunkTask> tasks,
                  proto::FirstFailure& failure)
      : nc_file_(nc_file),
        file_(nc_file.file()),
        group_(file_.group()),
        index_(index),
        tasks_(tasks),
        failure_(failure) {}

  bool allocate(bool more) {
    failure_.unless_failed([&] { pack_requests(true); });
    const Totals totals = sum_sizes(room_needed(), more);
    if (totals.failures != 0) {
      file_.change_together([&] { failure_.rethrow(); });
    }
    nc_file_.prepare_change(totals.room);
    gather_requests();
    std::uint64_t verdict = ask_again_after_flush;
    while (verdict == ask_again_after_flush) {
      verdict = granted;
      file_.change_together([&] { verdict = allocate_all(); }, &verdict);
      if (verdict != granted) {
        file_.flush_caches();
      }
    }
    send_answers();
    failure_.guard([&] { note_writes(); });
    return totals.unfinished != 0;
  }

  void locate() {
    failure_.unless_failed([&] { pack_requests(false); });
    if (sum_sizes(0, false).failures != 0) {
      file_.inspect_together([&] { failure_.rethrow(); });
    }
    gather_requests();
    std::uint64_t verdict = granted;
    file_.inspect_together([&] { verdict = locate_all(); }, &verdict);
    if (verdict != granted) {
      file_.flush_caches();
    }
    send_answers();
  }

 private:
  struct Totals {
    std::uint64_t room;
    std::uint64_t unfinished;
    std::uint64_t failures;
  };

  // A sparse variable's chunk is counted by the write that has its first element.
  std::uint64_t room_for(const ChunkTask& task) const {
    if (nc_file_[task.variable].sparse && touched_bytes(nc_file_, task).begin == 0) {
      return nc_file_.alignment(index_of(task.variable)).padded(plain_bytes(nc_file_, task));
    }
    return task.coded.size();
  }

  std::uint64_t room_needed() const {
    std::uint64_t bytes = 0;
    const ChunkTask* previous = nullptr;
    for (const ChunkTask& task : tasks_) {
      if (const std::uint64_t own = room_for(task); own != 0) {
        const std::size_t rank = task.chunk.start.size();
        const bool same_index = previous != nullptr && previous->variable == task.variable;
        bytes += own + index_bytes(1, rank) - (same_index ? index_bytes(0, rank) : 0);
        previous = &task;
      }
    }
    return bytes + bytes / bytes_per_padding;
  }

  void pack_requests(bool writing) {
    wire::ChunkRequests requests;
    for (const ChunkTask& task : tasks_) {
      const bool coded = nc_file_[task.variable].uses_our_codec;
      ChunkRequest* request = requests.add_chunks();
      request->set_variable(index_of(task.variable));
      wire::to_wire(task.chunk.start, request->mutable_start());
      request->set_bytes(coded ? task.coded.size() : plain_bytes(nc_file_, task));
      if (!coded) {
        to_wire(touched_bytes(nc_file_, task), request->mutable_touched());
      }
      if (writing && !coded && !nc_file_[task.variable].chunks.empty()) {
        to_wire(written_runs(nc_file_, task), request->mutable_runs());
      }
    }
    message_ = proto::encode(requests);
    mine_.resize(tasks_.size());
  }

  Totals sum_sizes(std::uint64_t room, bool more) {
    sizes_.assign(group_.size(), 0);
    sizes_[group_.rank()] = message_.size();
    sizes_.insert(sizes_.end(), {room, more ? 1U : 0U, failure_.happened() ? 1U : 0U});
    group_.sum(sizes_);
    return {.room = sizes_[group_.size()],
            .unfinished = sizes_[group_.size() + 1],
            .failures = sizes_[group_.size() + 2]};
  }

  void gather_requests() {
    std::vector<std::string> messages = gather(group_, std::move(message_), sizes_);
    failure_.guard([&] {
      for (const std::string& message : messages) {
        requests_.push_back(proto::parse<wire::ChunkRequests>(message));
        answers_.emplace_back(requests_.back().chunks_size());
      }
    });
  }

  // Visits nothing except on aggregator 0.
  void for_each_request(
      const std::function<void(std::uint32_t, const ChunkRequest&, ChunkLocation&)>& visit) {
    for (std::uint32_t peer = 0; peer < requests_.size(); ++peer) {
      for (int i = 0; i < requests_[peer].chunks_size(); ++i) {
        visit(peer, requests_[peer].chunks(i), answers_[peer][i]);
      }
    }
  }

  proto::Range bytes_in_file(const ChunkRequest& request, const ChunkLocation& location) const {
    const proto::Range within = nc_file_[variable_of(request)].uses_our_codec
                                    ? proto::Range{.begin = 0, .end = location.bytes}
                                    : from_wire(request.touched());
    return {.begin = location.address + within.begin, .end = location.address + within.end};
  }

  std::uint32_t writer_for(std::uint32_t peer) const {
    return file_.options().targets > 1 ? writer_by_target : peer;
  }

  bool meets_other_writer(bool writing) {
    bool found = false;
    for_each_request([&](std::uint32_t peer, const ChunkRequest& request, const ChunkLocation& location) {
      found = found || (location.bytes != 0 &&
                        file_.unflushed_writes().has_other_writer(bytes_in_file(request, location),
                                                                  writing ? writer_for(peer) : peer));
    });
    return found;
  }

  // The chunks are taken in the order of variables, so that each dataset is opened once.
  void allocate_uncompressed() {
    std::vector<std::pair<const ChunkRequest*, ChunkLocation*>> sorted;
    for_each_request([&](std::uint32_t, const ChunkRequest& request, ChunkLocation& location) {
      if (!nc_file_[variable_of(request)].uses_our_codec) {
        sorted.emplace_back(&request, &location);
      }
    });
    std::ranges::stable_sort(sorted, {}, [](const auto& each) { return each.first->variable(); });
    if (nc_file_.unwritten().is_full()) {
      nc_file_.unwritten().fill_all(file_.io());
    }
    ChunkTails tails(nc_file_, index_);
    for (const auto& [request, location] : sorted) {
      *location = index_.find_or_allocate(variable_of(*request), from_wire(request->start()));
      nc_file_.unwritten().note_written(variable_of(*request), location->address, from_wire(request->runs()));
      tails.add(variable_of(*request), from_wire(request->start()), *location, from_wire(request->touched()));
    }
    tails.preserve();
  }

  void allocate_run(std::uint32_t peer) {
    std::uint64_t coded_bytes = 0;
    for (const ChunkRequest& request : requests_[peer].chunks()) {
      coded_bytes += nc_file_[variable_of(request)].uses_our_codec ? request.bytes() : 0;
    }
    file_.allocator().start_next_chunk_on(nc_file_.stripe(),
                                          writer_for(peer) == peer ? coded_bytes / bytes_per_padding : 0);
    for (int i = 0; i < requests_[peer].chunks_size(); ++i) {
      const ChunkRequest& request = requests_[peer].chunks(i);
      if (nc_file_[variable_of(request)].uses_our_codec) {
        answers_[peer][i] = {.address = index_.allocate(variable_of(request), from_wire(request.start()),
                                                        request.bytes(), writer_for(peer)),
                             .bytes = request.bytes()};
      }
    }
    file_.allocator().start_next_chunk_on(1, 0);
  }

  Verdict allocate_all() {
    failure_.rethrow();
    bool frees_unflushed = false;
    for_each_request([&](std::uint32_t, const ChunkRequest& request, const ChunkLocation&) {
      frees_unflushed = frees_unflushed ||
                        file_.unflushed_writes().has_chunk(variable_of(request), from_wire(request.start()));
    });
    if (frees_unflushed) {
      return ask_again_after_flush;
    }
    allocate_uncompressed();
    for (std::uint32_t peer = 0; peer < requests_.size(); ++peer) {
      allocate_run(peer);
    }
    return meets_other_writer(true) || file_.unflushed_writes().is_full() ? granted_after_flush : granted;
  }

  Verdict locate_all() {
    failure_.rethrow();
    for_each_request([&](std::uint32_t, const ChunkRequest& request, ChunkLocation& location) {
      location = index_.find(variable_of(request), from_wire(request.start()));
      nc_file_.unwritten().fill_chunk(file_.io(), variable_of(request), location.address);
    });
    return meets_other_writer(false) ? granted_after_flush : granted;
  }

  void note_writes() {
    if (group_.size() == 1) {
      return;
    }
    for_each_request([&](std::uint32_t peer, const ChunkRequest& request, const ChunkLocation& location) {
      file_.unflushed_writes().note_bytes(bytes_in_file(request, location), writer_for(peer));
      if (writer_for(peer) != 0 && nc_file_[variable_of(request)].uses_our_codec) {
        file_.unflushed_writes().note_chunk(variable_of(request), from_wire(request.start()));
      }
    });
  }

  void send_answers() {
    if (group_.rank() == 0) {
      std::vector<AggregatorGroup::PeerBuffer> buffers;
      for (std::uint32_t peer = 1; peer < group_.size(); ++peer) {
        buffers.push_back({.peer = peer, .bytes = std::as_writable_bytes(std::span(answers_[peer]))});
      }
      group_.exchange(buffers, {});
      std::ranges::copy(answers_.front(), mine_.begin());
    } else {
      receive(group_, 0, std::as_writable_bytes(std::span(mine_)));
    }
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      tasks_[i].location = mine_[i];
    }
  }

  Netcdf4File& nc_file_;
  File& file_;
  const AggregatorGroup& group_;
  ChunkIndex& index_;
  std::span<ChunkTask> tasks_;
  proto::FirstFailure& failure_;
  std::string message_;
  std::vector<std::uint64_t> sizes_;  // of each aggregator's message; then the totals
  std::vector<ChunkLocation> mine_;
  std::vector<wire::ChunkRequests> requests_;  // by aggregator, on aggregator 0
  std::vector<std::vector<ChunkLocation>> answers_;
};

}  // namespace

bool allocate_chunks(Netcdf4File& nc_file, ChunkIndex& index, std::span<ChunkTask> tasks, bool more,
                     proto::FirstFailure& failure) {
  return AddressExchange(nc_file, index, tasks, failure).allocate(more);
}

void locate_chunks(Netcdf4File& nc_file, ChunkIndex& index, std::span<ChunkTask> tasks,
                   proto::FirstFailure& failure) {
  AddressExchange(nc_file, index, tasks, failure).locate();
}

}  // namespace millrace::server::hdf5
