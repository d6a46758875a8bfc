#include "server/steps/step_queue.hpp"

#include <utility>

namespace millrace::server {

void StepQueue::push(StepInput input) {
  std::unique_lock lock(mutex_);
  inputs_.push_back(std::move(input));
  lock.unlock();
  arrived_.notify_one();
}

void StepQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  arrived_.notify_one();
}

std::vector<StepResult> StepQueue::take_results() {
  const std::lock_guard lock(mutex_);
  return std::exchange(results_, {});
}

StorageStatus StepQueue::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::optional<proto::Instant> StepQueue::busy_since() const {
  const std::lock_guard lock(mutex_);
  return busy_since_;
}

std::optional<StepInput> StepQueue::pop() {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [this] { return closed_ || !inputs_.empty(); });
  if (inputs_.empty()) {
    return std::nullopt;
  }
  StepInput input = std::move(inputs_.front());
  inputs_.pop_front();
  busy_since_ = std::chrono::steady_clock::now();
  return input;
}

void StepQueue::finish(StepResult result, StorageStatus status) {
  std::unique_lock lock(mutex_);
  results_.push_back(std::move(result));
  status_ = std::move(status);
  busy_since_.reset();
  lock.unlock();
  wakeup_.notify();
}

}  // namespace millrace::server
