#include "tests/integration/harness/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

namespace millrace::test {
namespace {

bool happens_within(std::chrono::seconds limit, const std::function<bool()>& happened) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!happened()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

[[noreturn]] void fail(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// Between fork and exec, so it allocates nothing.
[[noreturn]] void become(char* const* arguments, const char* directory, const char* log) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (chdir(directory) == 0) {
    execvp(arguments[0], arguments);
  }
  _exit(127);
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& happened) {
  if (!happens_within(patience, happened)) {
    throw std::runtime_error("gave up waiting until " + what);
  }
}

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : otherwise;
}

std::string contents(const Path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const Path& path, const std::string& bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    fail("write " + path.string());
  }
}

Path output_directory() {
  const char* directory = std::getenv("MILLRACE_TEST_DIRECTORY");
  return directory != nullptr ? Path(directory) : std::filesystem::temp_directory_path();
}

Command node_wrapper() {
  const char* program = std::getenv("MILLRACE_TEST_NODE");
  return program != nullptr ? Command{program} : Command{};
}

Scratch::Scratch(const Path& parent) {
  std::string name = parent / "millrace-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    fail("make " + name);
  }
  path_ = std::filesystem::canonical(name);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::vector<std::string> Scratch::names() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Process::Process(const Command& command, const Path& directory) {
  std::vector<char*> arguments;
  for (const std::string& argument : command) {
    arguments.push_back(const_cast<char*>(argument.c_str()));
  }
  arguments.push_back(nullptr);
  const Path log = scratch_ / "output";
  pid_ = fork();
  if (pid_ == 0) {
    become(arguments.data(), (directory.empty() ? scratch_.path() : directory).c_str(), log.c_str());
  }
  if (pid_ < 0) {
    fail("start " + command.front());
  }
}

// SIGTERM comes first so that mpirun takes its ranks with it.
Process::~Process() {
  signal(SIGTERM);
  signal(SIGCONT);
  if (!happens_within(std::chrono::seconds(10), [this] { return !running(); })) {
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
}

void Process::signal(int number) {
  if (running()) {
    kill(pid_, number);
  }
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

int Process::wait() {
  if (!happens_within(patience, [this] { return !running(); })) {
    throw std::runtime_error("a process did not end; its output:\n" + output());
  }
  return status_.value_or(-1);
}

std::string Process::output() const {
  return contents(scratch_ / "output");
}

void Process::wait_for_output(const std::string& text) {
  const auto printed = [&] { return output().find(text) != std::string::npos; };
  happens_within(patience, [&] { return printed() || !running(); });
  if (!printed()) {
    throw std::runtime_error("a process never printed '" + text + "'; its output:\n" + output());
  }
}

Outcome run(const Command& command, const Path& directory) {
  Process process(command, directory);
  const int status = process.wait();
  return {.status = status, .output = process.output()};
}

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// As variables, which MPICH ignores, where it would refuse flags.
Command mpirun(int processes) {
  return {"env",
          "OMPI_ALLOW_RUN_AS_ROOT=1",
          "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
          "OMPI_MCA_rmaps_base_oversubscribe=1",
          "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
          "OMPI_MCA_hwloc_base_binding_policy=none",
          "PRTE_MCA_hwloc_default_binding_policy=none",
          "OMPI_MCA_mpi_yield_when_idle=1",
          "OMPI_MCA_pml=ob1",
          "OMPI_MCA_btl=self,vader",
          "OMPI_MCA_odls_base_sigkill_timeout=0",
          MPIEXEC,
          "-n",
          std::to_string(processes)};
}

Usage usage_of(pid_t pid) {
  const Path directory = Path("/proc") / std::to_string(pid);
  const std::string status = contents(directory / "status");
  const auto bytes = [&](const std::string& key) {
    return 1024 * std::stoull(status.substr(status.find(key) + key.size()));
  };

  clockid_t clock{};
  timespec cpu{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &cpu) != 0) {
    fail("read the CPU time of process " + std::to_string(pid));
  }
  const auto descriptors = std::distance(std::filesystem::directory_iterator(directory / "fd"), {});
  return {.rss = bytes("VmRSS:"),
          .peak_rss = bytes("VmHWM:"),
          .data = bytes("VmData:"),
          .descriptors = static_cast<std::uint64_t>(descriptors),
          .cpu_seconds = static_cast<double>(cpu.tv_sec) + 1e-9 * static_cast<double>(cpu.tv_nsec)};
}

}  // namespace millrace::test
