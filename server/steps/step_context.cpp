#include "server/steps/step_context.hpp"

#include "server/steps/job_paths.hpp"
#include "server/system/log.hpp"

namespace millrace::server {

void StepContext::report(const std::string& job, const Error& failure) const {
  ++status.failures;
  if (group.rank() == 0) {
    log_error("job '" + job + "': " + failure.what());
  }
}

void StepContext::note_rounded(const std::string& path, const std::string& match) const {
  constexpr std::size_t most_listed = 1000;
  ++status.files_rounded;
  if (group.rank() == 0) {
    log_warning("'" + path + "' is rounded, which loses precision: the [[file]] rule for '" + match +
                "' has keep-bits");
    if (status.rounded.size() < most_listed) {
      status.rounded.push_back(path);
    }
  }
}

void StepContext::check_path(const std::filesystem::path& path, const proto::SeenDirectory& directory) const {
  if (!settings.root.empty()) {
    group.together([&] { check_confined(path, settings.root); });
  }
  group.on_first([&] { check_same_directory(directory, path); });
}

std::uint64_t StepContext::load(CrashSafeFile& file, std::span<const RecordTransfer> batch,
                                std::uint64_t rotation, bool read_only) const {
  for (const RecordTransfer& transfer : batch) {
    file.prepare_read(transfer.target);
  }
  return exchange.to_owners(file, batch, rotation, read_only, std::bind_front(&CrashSafeFile::read, &file));
}

}  // namespace millrace::server
