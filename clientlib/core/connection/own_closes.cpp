#include "clientlib/core/connection/own_closes.hpp"

namespace millrace::client {

void OwnCloses::note_ended(std::uint32_t closes) {
  if (closes > 0) {
    ended_ += closes;
    ended_.notify_all();
  }
}

void OwnCloses::note_failure(const Error& error) {
  if (failure_ != nullptr) {
    return;
  }
  const Error* none = nullptr;
  const Error* const kept = new Error(error);
  if (!failure_.compare_exchange_strong(none, kept)) {
    delete kept;
  }
}

// The server ends the closes of one model in the order in which it accepted them. The counts may wrap.
void OwnCloses::wait() const {
  const std::uint32_t accepted = accepted_;
  for (std::uint32_t ended = ended_; static_cast<std::int32_t>(accepted - ended) > 0; ended = ended_) {
    ended_.wait(ended);
  }
}

}  // namespace millrace::client
