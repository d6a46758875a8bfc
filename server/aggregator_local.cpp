// How an Aggregator passes the messages that concern local jobs.
#include "server/aggregator.hpp"

namespace millrace::server {

using namespace proto;

void Aggregator::note_failed_close(ModelId model, const Error& failure) {
  local_jobs_.note_failed_close(model, failure);
  const bool is_first = closes_.note_failure(model, failure);
  for (auto& [id, entry] : jobs_) {
    if (is_first && entry.job.model() == model) {
      entry.job.note_failed_close(failure);
    }
  }
}

void Aggregator::take_local_news(const Message& message) {
  const wire::Body& body = message.body;
  if (body.has_local_close()) {
    local_jobs_.note_begun(message.job, body.local_close(), closes_);
    closes_.begin_local(message.job, body.local_close());
  } else if (body.has_local_closes_known()) {
    local_jobs_.note_known(message.job, body.local_closes_known());
  } else {
    const wire::LocalClosesEnded& ended = body.local_closes_ended();
    if (const std::optional<Error> failure = error_of(ended)) {
      note_failed_close(ModelId{ended.model()}, *failure);
    }
    local_jobs_.note_ended(message.job, ended.calls());
    closes_.end_local(message.job, ended.calls());
  }
}

// Returns whether there may be more to do.
bool Aggregator::act_for_local_jobs() {
  std::vector<Message> orders = local_jobs_.take_orders(closes_, now_);
  for (Message& order : orders) {
    take_order(std::move(order));
  }
  for (Message& news : local_jobs_.take_news()) {
    to_first_aggregator(std::move(news));
  }
  const bool has_changed = local_reports_.update(local_jobs_.report());
  if (has_changed) {
    Message message;
    *message.body.mutable_local_report() = local_reports_.all();
    to_first_aggregator(std::move(message));
  }
  std::vector<Message> answers = local_reports_.take_answers();
  for (Message& answer : answers) {
    from_parent(std::move(answer));
  }
  return !orders.empty() || !answers.empty();
}

}  // namespace millrace::server
