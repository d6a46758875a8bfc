// How a BatchedFile is read.
#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "proto/resident/page_cache.hpp"
#include "server/steps/files/batched_file.hpp"

namespace millrace::server {

using namespace proto;

void BatchedFile::read_batch(std::span<const StepCall* const> step_calls) {
  PhaseTimer timed(Phase::read, path());
  CrashSafeFile& file = stored();
  try {
    std::vector<RecordTransfer> batch;
    for (const StepCall* step_call : step_calls) {
      if (has_writer_ && step_call->transfer().ahead()) {
        proto::fail(ErrorCode::denied, "it is not read ahead while it may change");
      }
      for (std::size_t place = 0; place < records_in(step_call->transfer()); ++place) {
        batch.push_back(checked_transfer(*step_call, place));
      }
    }
    count_read(timed, context_->load(file, batch, rotation_, !writable_ && !has_writer_));
  } catch (const Error& error) {
    throw with_path(error);
  }
}

// A batch that fails is read again call by call, so that each call gets its own error.
std::vector<BatchedFile::ReadResult> BatchedFile::read(std::span<const StepCall* const> step_calls) {
  end_batch();
  const auto failure_of = [&](std::span<const StepCall* const> some) -> std::optional<Error> {
    try {
      read_batch(some);
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    }
  };
  const std::optional<Error> failure = failure_of(step_calls);
  std::vector<ReadResult> results(step_calls.size());
  std::vector<std::uint64_t> out_of_range(step_calls.size());
  bool narrows = false;
  for (std::size_t i = 0; i < step_calls.size(); ++i) {
    results[i].failure = failure;
    if (failure && step_calls.size() > 1) {
      results[i].failure = failure_of(step_calls.subspan(i, 1));
    }
    const wire::Transfer& transfer = step_calls[i]->transfer();
    if (!results[i].failure && !always_fits(stored_type(transfer), read_type(transfer))) {
      narrows = true;
      for (const std::shared_ptr<Block>& block : step_calls[i]->run.blocks) {
        out_of_range[i] += block->count_out_of_range();
      }
    }
  }
  if (narrows) {
    context_->group.sum(out_of_range);
  }
  for (std::size_t i = 0; i < step_calls.size(); ++i) {
    results[i].out_of_range = out_of_range[i];
  }
  return results;
}

std::optional<wire::ResidentFile> BatchedFile::resident() const {
  constexpr std::size_t most_variables = 1U << 15;  // so that the message stays small
  const CrashSafeFile& file = stored();
  const std::optional<FileVersion>& version = file.loaded_version();
  if (has_writer_ || is_netcdf4(schema().format()) || file.caching() != Caching::shared || !version ||
      schema().variables().empty() || schema().variables().size() > most_variables ||
      !file.descriptor().is_at(path())) {
    return std::nullopt;
  }
  wire::ResidentFile resident;
  resident.set_path(path());
  resident.set_device(version->device);
  resident.set_inode(version->inode);
  resident.set_size(version->size);
  resident.set_modified_ns(version->modified_ns);
  for (std::uint32_t number = 0; number < schema().variables().size(); ++number) {
    const Layout layout = file.layout(VariableId{number});
    resident.add_origins(layout.origin);
    resident.set_record_stride(std::max(resident.record_stride(), layout.record_stride));
  }
  if (!is_resident(file.descriptor().number(), std::ranges::min(resident.origins()))) {
    return std::nullopt;
  }
  return resident;
}

// Aggregator 0 counts for all.
void BatchedFile::count_read_by_ranks(std::uint64_t bytes) {
  if (context_->group.rank() == 0) {
    status_.bytes_read += bytes;
    context_->status.bytes_read += bytes;
  }
}

bool BatchedFile::is_changed_by(const BatchedFile& other) const {
  return !writable_ && other.writable_ && file_ && other.file_ && file_->number() == other.file_->number();
}

std::string BatchedFile::get(VariableId variable, const Slab& slab) {
  wire::Access access;
  access.set_variable(index_of(variable));
  to_wire(slab, access.mutable_slab());
  std::vector<std::string> values = get(access);
  return values.empty() ? std::string() : std::move(values.front());
}

std::vector<std::string> BatchedFile::get(const wire::Access& access) {
  end_batch();
  PhaseTimer timed(Phase::read, path());
  CrashSafeFile& file = stored();
  const auto check_sizes = [&] {
    const std::size_t width = std::max<std::size_t>(1, size_of(schema()[VariableId{access.variable()}].type));
    for (const wire::Access* part : parts_of(access)) {
      if (element_count(wire::from_wire(part->slab().count())) > limits::frame_bytes / 2 / width) {
        proto::fail(ErrorCode::invalid, "one part of a get is beyond the limit of ", limits::frame_bytes / 2,
                    " bytes");
      }
    }
  };
  try {
    if (access.merged()) {
      context_->group.together(check_sizes);
    } else {
      check_sizes();
    }
    std::vector<std::string> values = file.get_slabs(VariableId{access.variable()}, slabs_of(access));
    for (const std::string& each : values) {
      count_read(timed, each.size());
    }
    return values;
  } catch (const Error& error) {
    throw with_path(error);
  }
}

void BatchedFile::get_at_home(const wire::Access& access, std::byte* room) {
  end_batch();
  PhaseTimer timed(Phase::read, path());
  CrashSafeFile& file = stored();
  try {
    const RecordTransfer transfer = checked_transfer(access, room);
    count_read(timed, context_->load(file, {&transfer, 1}, rotation_, !writable_ && !has_writer_));
  } catch (const Error& error) {
    throw with_path(error);
  }
  context_->group.together([] {});  // aggregator 0 may answer only when the home has all the values
}

// A writer that moves a classic file's data puts a new file in its place. So the reader of a file that has
// lost its name goes on with the one that has that name now, if that continues it.
void BatchedFile::follow_replacement() {
  std::unique_ptr<CrashSafeFile> other;
  try {
    context_->check_path(path(), {});
    other = context_->storage.open(path(), Mode::read, options_);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::not_found) {
      return;
    }
    throw;
  }
  const bool continues = extends(other->schema(), schema());
  if (continues) {
    std::swap(file_, other);
  }
  other->close();
  if (!continues) {
    proto::fail(ErrorCode::bad_file, "'", path(),
                "' was replaced by a file with other definitions or fewer records; open it again");
  }
}

}  // namespace millrace::server
