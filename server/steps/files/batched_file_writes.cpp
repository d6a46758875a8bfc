// How a BatchedFile gathers writes and puts into a batch, and stores it.
#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/steps/files/batched_file.hpp"
#include "server/steps/files/regridded_writes.hpp"

namespace millrace::server {
namespace {

using namespace proto;

VariableId variable_of(const wire::Access& access) {
  return VariableId{access.variable()};
}

void check_values(const wire::Access& put, Type type) {
  const bool whole =
      type == Type::string ? put.values().ends_with('\0') : put.values().size() % size_of(type) == 0;
  if (!whole || count_elements(type, put.values()) != element_count(wire::from_wire(put.slab().count()))) {
    proto::fail(ErrorCode::invalid, "the values do not match the slab");
  }
}

}  // namespace

void BatchedFile::count_written(PhaseTimer& timed, std::uint64_t bytes) {
  timed.count(bytes);
  status_.bytes_written += bytes;
  context_->status.bytes_written += bytes;
}

// The writes of one batch have no order, and all see the same lengths of inner unlimited dimensions. So a
// write that may overlap an earlier one starts a new batch, and a variable with such a dimension is written
// alone.
void BatchedFile::add_to_batch(RecordTransfer transfer, const std::function<std::string()>& describe) {
  const VariableId variable = transfer.target.variable;
  const bool alone = schema().has_inner_unlimited(variable);
  const Range hull = alone ? Range() : transfer.target.region(schema()).hull();
  if (alone || !batched_[variable].within(hull).empty()) {
    end_batch();
  }
  if (!file_) {
    return;
  }
  if (batch_.empty()) {
    first_in_batch_ = describe();
  }
  batch_.push_back(std::move(transfer));
  batched_[variable].insert(hull);
  if (alone) {
    end_batch();
  }
}

void BatchedFile::write(const StepCall& step_call, std::shared_ptr<Weights> weights) {
  report_failed_creation();
  decide_rounding();
  const std::optional<Error>& overlap = step_call.run.route->overlap();
  if (overlap) {
    end_batch();
  }
  try_change([&] {
    RecordTransfer transfer = checked_transfer(step_call);
    if (overlap) {
      throw within("'" + path() + "': " + describe(*step_call.call), *overlap);
    }
    if (weights && transfer.target.slab) {
      proto::fail(ErrorCode::invalid, "only whole records are regridded");
    }
    if (weights) {
      regrid_with(std::move(weights), transfer, schema(), context_->group.size());
    }
    add_to_batch(std::move(transfer), [&] { return describe(*step_call.call); });
  });
}

std::uint64_t BatchedFile::store(std::span<const RecordTransfer> batch) {
  file_->prepare_write(targets_of(batch));
  const std::uint64_t bytes = context_->exchange.to_writers(
      *file_, batch, rotation_, std::bind_front(&CrashSafeFile::write, file_.get()));
  for (const RecordTransfer& transfer : batch) {
    if (transfer.ends_target()) {
      file_->complete(transfer.target);
    }
  }
  return bytes;
}

std::uint64_t BatchedFile::write_batch(std::vector<RecordTransfer> batch) {
  const std::span<const RecordTransfer> regridded =
      std::ranges::stable_partition(batch, [](const RecordTransfer& each) { return !each.weights; });
  const auto plain = std::span(batch).first(batch.size() - regridded.size());
  const std::uint64_t bytes = plain.empty() ? 0 : store(plain);
  if (regridded.empty()) {
    return bytes;
  }
  file_->prepare_write(targets_of(regridded));  // so that the variables' chunks are known
  context_->exchange.relay(regridded, BlockExchange::Direction::to_file);
  return bytes +
         write_regridded(*file_, std::bind_front(&BatchedFile::store, this), regridded, partial_plane_);
}

void BatchedFile::end_batch() {
  if (batch_.empty()) {
    return;
  }
  const std::size_t others = batch_.size() - 1;
  batched_.clear();
  PhaseTimer timed(Phase::write, path());
  try {
    count_written(timed, write_batch(std::exchange(batch_, {})));
  } catch (const Error& error) {
    fail(with_path(error, first_in_batch_ + (others > 0 ? concat(", and ", others, " more") : "")));
  }
}

void BatchedFile::regrid_from(BatchedFile& source, Weights& weights, const wire::RegridStored& call) {
  report_failed_creation();
  decide_rounding();
  end_batch();
  PhaseTimer timed(Phase::write, path());
  try_change([&] {
    if (source.writable_) {
      proto::fail(ErrorCode::invalid, "it cannot be regridded from '", source.path(),
                  "', which is open for writing");
    }
    const auto load_source = [&](std::span<const RecordTransfer> batch) {
      return context_->load(source.stored(), batch, rotation_, true);
    };
    const RegriddedBytes bytes = regrid_stored(source.schema(), load_source, *file_,
                                               std::bind_front(&BatchedFile::store, this), weights, call);
    count_written(timed, bytes.written);
    source.status_.bytes_read += bytes.read;
    context_->status.bytes_read += bytes.read;
  });
}

RecordTransfer BatchedFile::checked_transfer(const wire::Access& access, std::byte* values) const {
  const Slab slab = from_wire(access.slab());
  schema().check_region(variable_of(access), slab, slab.count, true);
  if (access.bytes() == 0 ||
      access.bytes() != element_count(slab.count) * size_of(schema()[variable_of(access)].type)) {
    proto::fail(ErrorCode::invalid, "the values of rank ", access.rank(), " do not match their slab");
  }
  return {.target = {.variable = variable_of(access), .shape = slab.count, .slab = slab},
          .owner = access.at_home() ? access.home() : 0,
          .values = values};
}

// The others are strings, which have no fixed size, and small puts in several runs, which storage sieves.
bool BatchedFile::can_join_batch(const wire::Access& put) const {
  const Type type = schema()[variable_of(put)].type;
  if (put.merged() || put.bytes() == 0 || type == Type::string ||
      schema().has_inner_unlimited(variable_of(put))) {
    return false;
  }
  const Slab slab = from_wire(put.slab());
  schema().check_slab(variable_of(put), slab, true);
  const Region region(schema().shape(variable_of(put)), slab);
  return region.runs() == 1 && put.bytes() == region.size() * size_of(type);
}

void BatchedFile::put(const wire::Access& access, std::byte* values) {
  report_failed_creation();
  decide_rounding();
  try_change([&] {
    if (access.at_home() || can_join_batch(access)) {
      add_to_batch(checked_transfer(access, values), [&] {
        return concat("put of ", schema()[variable_of(access)].name, " by rank ", access.rank());
      });
    } else {
      put_slab(access);
    }
  });
}

void BatchedFile::put_slab(const wire::Access& access) {
  bool waits = batched_.contains(variable_of(access));
  try_change([&] { waits = waits || schema().has_inner_unlimited(variable_of(access)); });
  if (waits) {
    end_batch();
  }
  PhaseTimer timed(Phase::write, path());
  try_change([&] {
    const Variable& variable = schema()[variable_of(access)];
    try {
      std::uint64_t bytes = 0;
      context_->group.on_first([&] {
        for (const wire::Access* part : parts_of(access)) {
          check_values(*part, variable.type);
          bytes += part->values().size();
        }
      });
      file_->put_slabs(variable_of(access), slabs_of(access));
      count_written(timed, bytes);
    } catch (const Error& error) {
      throw within(
          concat("put of ", variable.name, " by rank ", access.rank(), access.merged() ? " and others" : ""),
          error);
    }
  });
}

}  // namespace millrace::server
