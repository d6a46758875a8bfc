#include "launch/tools/ranks/partial_file_remover.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "launch/cli/command_files.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/files/writer_lock.hpp"

namespace millrace::launch {

PartialFileRemover::PartialFileRemover(const std::filesystem::path& output)
    : partial_(server::partial_path(followed(output))) {}

// A standing server keeps its lock until it has noticed that the ranks are gone, which takes about two
// seconds.
PartialFileRemover::~PartialFileRemover() {
  using namespace std::chrono_literals;
  if (!is_left()) {
    return;
  }
  const server::Descriptor file(::open(partial_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (file && server::is_locked(file) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(20ms);
  }
  if (file && !server::is_locked(file) && is_left()) {
    ::unlink(partial_.c_str());
    ::unlink(server::journal_path(partial_).c_str());
  }
}

}  // namespace millrace::launch
