#include "server/steps/executors.hpp"

namespace millrace::server {

Executors::Executors(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
                     const Timeline& timeline, ForkServer* inspector)
    : aggregator_(group.rank()),
      settings_(settings),
      timeline_(timeline),
      inspector_(inspector),
      shared_(group, settings, spans_machines, timeline, inspector) {}

StepResult Executors::run(StepInput input) {
  if (!proto::is_local(input.job)) {
    return shared_.run(std::move(input));
  }
  if (!local_) {
    local_.emplace(alone_, settings_, false, timeline_, inspector_);
  }
  return local_->run(std::move(input));
}

void Executors::add_local_file(std::vector<FileStatus>& files, FileStatus file) const {
  file.id += index_of(proto::first_local_id(aggregator_));
  files.push_back(std::move(file));
}

StorageStatus Executors::status() const {
  StorageStatus status = shared_.status();
  if (!local_) {
    return status;
  }
  const StorageStatus local = local_->status();
  status.steps += local.steps;
  status.bytes_written += local.bytes_written;
  status.bytes_read += local.bytes_read;
  status.open_files += local.open_files;
  status.evictions += local.evictions;
  status.local = {.failures = local.failures,
                  .files_opened = local.files_opened,
                  .files_stored = local.files_stored,
                  .files_unfinished = local.files_unfinished,
                  .files_rounded = local.files_rounded};
  for (const FileStatus& file : local.files) {
    add_local_file(status.files, file);
  }
  return status;
}

std::vector<FileStatus> Executors::closed_files() const {
  std::vector<FileStatus> files(shared_.closed_files().begin(), shared_.closed_files().end());
  for (const FileStatus& file : local_ ? local_->closed_files() : std::deque<FileStatus>()) {
    add_local_file(files, file);
  }
  return files;
}

}  // namespace millrace::server
