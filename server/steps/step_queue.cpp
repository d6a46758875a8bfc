#include "server/steps/step_queue.hpp"

#include <utility>

namespace millrace::server {

void StepQueue::push(StepInput work) {
  std::unique_lock lock(mutex_);
  work_.push_back(std::move(work));
  lock.unlock();
  arrived_.notify_one();
}

void StepQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  arrived_.notify_one();
}

std::vector<StepResult> StepQueue::take_done() {
  const std::lock_guard lock(mutex_);
  return std::exchange(done_, {});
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
  arrived_.wait(lock, [this] { return closed_ || !work_.empty(); });
  if (work_.empty()) {
    return std::nullopt;
  }
  StepInput work = std::move(work_.front());
  work_.pop_front();
  busy_since_ = std::chrono::steady_clock::now();
  return work;
}

void StepQueue::finish(StepResult done, StorageStatus status) {
  std::unique_lock lock(mutex_);
  done_.push_back(std::move(done));
  status_ = std::move(status);
  busy_since_.reset();
  lock.unlock();
  wakeup_.ring();
}

}  // namespace millrace::server
