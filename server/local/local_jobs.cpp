#include "server/local/local_jobs.hpp"

#include <algorithm>

namespace millrace::server {
namespace {

using namespace proto;

Settings for_local_jobs(Settings settings) {
  settings.jobs = settings.most_jobs();
  settings.memory /= Budget::local_parts;
  settings.idle_timeout = {};
  return settings;
}

}  // namespace

LocalJobs::LocalJobs(const Settings& settings, std::uint32_t aggregator, Instant now)
    : aggregator_(aggregator), sequencer_(for_local_jobs(settings), 1, now, first_local_id(aggregator)) {}

void LocalJobs::on(Message message, Instant now) {
  if (message.body.has_calls() && jobs_.contains(message.job)) {
    describe(message.job, message.body.calls());
  }
  message.home.reset();
  sequencer_.on(std::move(message), now);
}

void LocalJobs::describe(JobId id, const wire::Calls& calls) {
  LocalJob& job = jobs_.at(id);
  for (const wire::Call& call : calls.calls()) {
    if (const CloseLog::Close* close = job.log.describe(call)) {
      job.gates.push_back({.call = close->call, .heard = heard_});
      wire::LocalClose& news =
          *news_.emplace_back(Message{.job = id, .home = aggregator_}).body.mutable_local_close();
      news.set_job_name(job.name);
      news.set_model(index_of(job.model));
      news.set_call(close->call);
      news.mutable_names()->Assign(close->names.begin(), close->names.end());
    }
  }
}

// A rank may have heard that a shared job's close is accepted before this aggregator has. That order was sent
// before this news, so it has arrived now.
void LocalJobs::note_begun(JobId job, const wire::LocalClose& close, const PendingCloses& closes) {
  unended_.push_back({.number = heard_++, .job = job, .model = ModelId{close.model()}, .call = close.call()});
  if (const auto own = jobs_.find(job); own != jobs_.end()) {
    std::ranges::find(own->second.gates, close.call(), &Gate::call)->shared_closes =
        closes.accepted_of_shared_jobs(own->second.model);
  }
}

void LocalJobs::note_ended(JobId job, std::uint64_t calls) {
  std::erase_if(unended_, [&](const Begun& close) { return close.job == job && close.call < calls; });
}

void LocalJobs::note_known(JobId job, std::uint64_t calls) {
  if (const auto own = jobs_.find(job); own != jobs_.end()) {
    own->second.known = calls;
  }
}

void LocalJobs::note_carried_out(JobId job, std::uint64_t calls, const std::optional<Error>& failure) {
  LocalJob& own = jobs_.at(job);
  const bool has_ended_close = !own.log.forget_before(calls).empty();
  if (has_ended_close || failure) {
    wire::LocalClosesEnded& news = *news_.emplace_back(Message{.job = job}).body.mutable_local_closes_ended();
    news.set_model(index_of(own.model));
    news.set_calls(calls);
    set_error(news, failure);
  }
}

// Closes that were made at about the same time have not heard of each other, and are carried out together.
bool LocalJobs::is_open(const Gate& gate, JobId id, const PendingCloses& closes) const {
  const auto earliest = std::ranges::find_if(
      unended_, [&](const Begun& close) { return close.job != id && close.model == jobs_.at(id).model; });
  return gate.shared_closes && (earliest == unended_.end() || earliest->number >= gate.heard) &&
         std::ranges::none_of(*gate.shared_closes, [&](const auto& each) {
           return closes.has_any_before(each.first, each.second);
         });
}

std::vector<Message> LocalJobs::take_orders(const PendingCloses& closes, Instant now) {
  for (auto& [id, job] : jobs_) {
    while (!job.gates.empty() && is_open(job.gates.front(), id, closes)) {
      job.gates.pop_front();
    }
    sequencer_.hold_from(id, job.gates.empty() ? UINT64_MAX : job.gates.front().call);
  }
  std::vector<Message> orders = sequencer_.take_orders(now);
  std::erase_if(orders, [&](const Message& order) {
    if (order.body.has_admit()) {
      const wire::Join& join = order.body.admit().job();
      jobs_[order.job] = {.name = join.name(), .model = ModelId{join.model()}};
    } else if (order.body.has_end()) {
      note_carried_out(order.job, UINT64_MAX, std::nullopt);
      jobs_.erase(order.job);
    }
    has_stopped_ = has_stopped_ || order.body.has_exit();
    return order.body.has_exit() || order.body.has_stop_after_ms();
  });
  return orders;
}

wire::LocalReport LocalJobs::report() const {
  wire::LocalReport report;
  report.set_closes_heard(heard_);
  report.set_has_jobs(!jobs_.empty());
  report.set_has_stopped(has_stopped_);
  return report;
}

}  // namespace millrace::server
