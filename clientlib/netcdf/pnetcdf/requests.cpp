#include "clientlib/netcdf/pnetcdf/requests.hpp"

#include <cstring>
#include <utility>

#include "clientlib/netcdf/pnetcdf/outline.hpp"
#include "clientlib/netcdf/serving/collective.hpp"

namespace millrace::netcdf {
namespace {

// In place of a count: NC_REQ_ALL, NC_GET_REQ_ALL and NC_PUT_REQ_ALL.
constexpr int all_requests = -1;
constexpr int all_gets = -2;
constexpr int all_puts = -3;

using ByVariable = std::map<int, std::vector<Posted*>>;

// Gives the puts and the gets an entry for each variable that any rank puts or gets. Mostly that is one at
// most.
void agree_on_variables(Job& job, ByVariable& puts, ByVariable& gets) {
  std::vector<Tally> ends(4);  // of each: the last varid plus one, and the first one inverted
  for (const std::size_t kind : {0, 1}) {
    if (const ByVariable& own = kind == 0 ? puts : gets; !own.empty()) {
      ends[2 * kind].largest = own.rbegin()->first + 1;
      ends[2 * kind + 1].largest = ~static_cast<std::uint64_t>(own.begin()->first);
    }
  }
  job.combine(ends);
  for (const std::size_t kind : {0, 1}) {
    ByVariable& own = kind == 0 ? puts : gets;
    const std::uint64_t first = ~ends[2 * kind + 1].largest;
    std::vector<Tally> named(ends[2 * kind].largest == 0 ? 0 : ends[2 * kind].largest - first);
    for (const auto& [varid, requests] : own) {
      named[varid - first].largest = 1;
    }
    if (named.size() > 1) {
      job.combine(named);
    }
    for (std::size_t i = 0; i < named.size(); ++i) {
      if (named.size() == 1 || named[i].largest != 0) {
        own.try_emplace(static_cast<int>(first + i));
      }
    }
  }
}

// The requests of one kind, as one for each variable. Several of one variable share a buffer.
class Merged {
 public:
  Merged(Mirror& mirror, const ByVariable& posted) : posted_(posted) {
    for (const auto& [varid, each] : posted) {
      Request& request = requests_.emplace_back(Request{.variable = mirror.variable(varid)});
      std::size_t bytes = 0;
      for (Posted* const part : each) {
        request.parts.append(part->parts);
        request.values = part->buffer.values();
        bytes += part->buffer.bytes();
      }
      if (each.size() > 1) {
        request.values = shared_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
      }
    }
  }

  std::span<const Request> requests() const { return requests_; }

  void copy(bool to_shared) const {
    auto request = requests_.begin();
    for (const auto& [varid, each] : posted_) {
      auto* shared = static_cast<std::byte*>((request++)->values);
      for (std::size_t i = 0; each.size() > 1 && i < each.size(); shared += each[i++]->buffer.bytes()) {
        void* const own = each[i]->buffer.values();
        std::memcpy(to_shared ? shared : own, to_shared ? own : shared, each[i]->buffer.bytes());
      }
    }
  }

 private:
  const ByVariable& posted_;
  std::vector<Request> requests_;
  std::vector<std::unique_ptr<std::byte[]>> shared_;
};

void carry_out_alone(Job& job, Mirror& mirror, std::span<Posted> requests) {
  for (const bool is_get : {false, true}) {
    for (Posted& each : requests) {
      if (each.is_get != is_get) {
        continue;
      }
      const Request request{.variable = mirror.variable(each.varid),
                            .parts = std::move(each.parts),
                            .values = each.buffer.values()};
      is_get ? get_alone(job, request) : put_alone(job, mirror, request);
    }
  }
  await_own_puts(job);
}

void carry_out_together(Job& job, Mirror& mirror, std::span<Posted> requests) {
  ByVariable puts;
  ByVariable gets;
  for (Posted& each : requests) {
    (each.is_get ? gets : puts)[each.varid].push_back(&each);
  }
  agree_on_variables(job, puts, gets);
  if (!puts.empty()) {
    const Merged merged(mirror, puts);
    merged.copy(true);
    put_together(job, mirror, merged.requests());
  }
  if (!gets.empty()) {
    const Merged merged(mirror, gets);
    get_together(job, merged.requests());
    merged.copy(false);
  }
}

}  // namespace

// The only rank of a job can always use a map, which pays for many parts.
void carry_out(Job& job, Mirror& mirror, std::span<Posted> requests, bool is_collective) {
  const bool has_one_part = requests.size() == 1 && requests.front().parts.size() == 1;
  const bool is_together = job.has_several_ranks() ? is_collective : !has_one_part;
  (is_together ? carry_out_together : carry_out_alone)(job, mirror, requests);
  for (Posted& each : requests) {
    each.status = each.is_get ? each.buffer.after_get() : NC_NOERR;
  }
}

int PostedRequests::add(Posted request) {
  if (request.is_buffered) {
    require(std::cmp_less_equal(request.buffer.bytes(), attached() - used_), pnetcdf_status::buffer_full);
    used_ += static_cast<Offset>(request.buffer.bytes());
  }
  next_id_ = posted_.empty() ? 0 : next_id_;
  posted_.emplace(next_id_, std::move(request));
  return next_id_++;
}

void PostedRequests::take_one(std::map<int, Posted>::iterator request, int* status, Taken& taken) {
  used_ -= request->second.is_buffered ? static_cast<Offset>(request->second.buffer.bytes()) : 0;
  taken.requests.push_back(std::move(posted_.extract(request).mapped()));
  taken.statuses.push_back(status);
}

PostedRequests::Taken PostedRequests::take(int count, int* ids, int* statuses) {
  Taken taken{.status = count < all_puts ? NC_EINVAL : NC_NOERR};
  for (auto next = posted_.begin(); count < 0 && next != posted_.end();) {
    if (const auto each = next++;
        count == all_requests || count == (each->second.is_get ? all_gets : all_puts)) {
      take_one(each, nullptr, taken);
    }
  }
  for (int i = 0; i < count; ++i) {
    const auto found = posted_.find(ids[i]);
    const int status = found == posted_.end() && ids[i] != none ? pnetcdf_status::unknown_request : NC_NOERR;
    taken.status = taken.status != NC_NOERR ? taken.status : status;
    if (statuses != nullptr) {
      statuses[i] = status;
    }
    if (found != posted_.end()) {
      take_one(found, statuses != nullptr ? &statuses[i] : nullptr, taken);
      ids[i] = none;
    }
  }
  return taken;
}

void PostedRequests::attach(Offset bytes) {
  require(bytes > 0, pnetcdf_status::empty_buffer);
  require(attached_ == 0, pnetcdf_status::buffer_attached);
  attached_ = bytes;
}

void PostedRequests::detach() {
  require(attached_ > 0, pnetcdf_status::no_buffer);
  require(used_ == 0, pnetcdf_status::buffer_in_use);
  attached_ = 0;
}

Offset PostedRequests::attached() const {
  require(attached_ > 0, pnetcdf_status::no_buffer);
  return attached_;
}

}  // namespace millrace::netcdf
