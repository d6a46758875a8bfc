// How long a rank pauses between reads of the contact file, while it waits for the server.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace millrace::client {

// Each read is a request to the file system's metadata server. So the pauses grow with the job's size, to
// keep all ranks together at about a thousand reads a second, and the ranks read at different moments.
class ContactPolling {
 public:
  using Duration = std::chrono::milliseconds;

  ContactPolling(std::uint32_t rank, std::uint32_t size, Duration timeout)
      : longest_(std::max(Duration(100), std::min(Duration(size), timeout / 2))),
        pause_(longest_ / 50 + (size > 100 ? longest_ * rank / size : Duration(0))),
        growth_(size > 100 ? 50 : 2) {}

  Duration next_pause() { return std::exchange(pause_, std::min(growth_ * pause_, longest_)); }

 private:
  Duration longest_;
  Duration pause_;
  int growth_;
};

}  // namespace millrace::client
