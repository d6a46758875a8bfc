// A rank's background thread, and the model's way to share the outbox with it.
#pragma once

#include <functional>
#include <memory>

#include "clientlib/src/outbox.hpp"
#include "clientlib/src/settings.hpp"

namespace millrace::client {

class Courier {
 public:
  // Small calls gather for a millisecond, to travel together.
  enum class Haste : std::uint8_t { soon, now };

  // Joins the job. `settings` outlives the courier.
  explicit Courier(const Settings& settings);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier();

  const proto::Terms& terms() const;
  std::uint32_t aggregators() const;
  proto::Arena& staging();

  // Runs `change` on the outbox. Throws instead if the job has failed.
  void post(Haste haste, const std::function<void(Outbox&)>& change);

  // Runs `look` on the outbox, even if the job has failed.
  void inspect(const std::function<void(Outbox&)>& look);

  // Returns when `ready` says so; it is asked whenever the server has been heard from. Throws if the job
  // fails first.
  void wait(const std::function<bool(Outbox&)>& ready);

  // Sends what it can, says goodbye, and ends the thread. Gives up after `patience` without news.
  void leave(bool finished, std::chrono::milliseconds patience);

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace millrace::client
