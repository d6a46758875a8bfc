// Moves the values of a batch between their owners and the aggregators that write or read them.
#pragma once

#include "server/rearrange/block.hpp"
#include "server/rearrange/writers.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

class Weights;

// Some rounds of a decomposed write or read, a put or a get, or some planes of a record.
struct RecordTransfer {
  Target target;
  const BlockRun* run = nullptr;  // null for an access, and for planes
  std::uint32_t owner = 0;        // the aggregator that has the record, if it travels whole
  std::byte* values = nullptr;    // of an access, on its owner; or this aggregator's parts of the planes
  std::size_t place = 0;          // the record's index among the records of its block
  std::optional<Planes> planes;
  std::shared_ptr<Weights> weights;  // if set, the transfer is for write_regridded()

  bool ends_target() const;
};

std::vector<Target> targets_of(std::span<const RecordTransfer> batch);

// It knows only the file's layout, and does no I/O. All calls are collective, and succeed everywhere or throw
// the same Error everywhere. No two writes of a batch have hulls that overlap.
class BlockExchange {
 public:
  // Called in each pass with the runs that this aggregator is to write or read, as FormatBackend takes them.
  using PassIo =
      std::function<void(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine)>;

  BlockExchange(const AggregatorGroup& group, std::uint64_t exchange_bytes);

  // These return the bytes of this aggregator's runs. If the file may still be written, each byte is read by
  // the aggregator that writes it. If the file is `read_only`, any aggregator may read any byte.
  std::uint64_t to_writers(const CrashSafeFile& file, std::span<const RecordTransfer> batch,
                           std::uint64_t rotation, const PassIo& write);
  std::uint64_t to_owners(const CrashSafeFile& file, std::span<const RecordTransfer> batch,
                          std::uint64_t rotation, bool read_only, const PassIo& read);

  enum class Direction : std::uint8_t { to_file, from_file };

  // The subset rearranger's stage between the ranks' homes and the owners of their elements. The calls above
  // include it.
  void relay(std::span<const RecordTransfer> batch, Direction direction) const;

 private:
  class Plan;
  void exchange(const ExchangePass& pass, const Plan& plan, Direction direction) const;
  std::vector<ValueRun> value_runs_of(const ExchangePass& pass, const Plan& plan) const;

  const AggregatorGroup* group_;
  proto::Arena arena_;
  proto::Arena::Buffer buffer_;
};

}  // namespace millrace::server
