// The narrow interface over PnetCDF and HDF5.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proto/model/schema.hpp"
#include "server/storage/files/caching.hpp"
#include "server/storage/journal/journal.hpp"
#include "server/storage/values/slabs.hpp"
#include "server/storage/values/unflushed_writes.hpp"
#include "server/system/aggregator_group.hpp"
#include "server/system/fork_server.hpp"

namespace millrace::server {

struct BackendOptions {
  std::filesystem::path path;  // leads to the file on this aggregator, even if its name changes
  std::string name;            // for messages
  Format format = Format::cdf5;
  bool exists = false;  // otherwise an empty file is at the path, with its striping, and must stay that inode
  bool writable = true;
  Caching caching = Caching::shared;
  std::uint64_t stripe_size = 1;
  std::uint32_t targets = 0;  // as in Layout
  std::uint64_t header_reserve = 0;
  std::uint64_t scratch_bytes = 0;           // the most that a backend may hold for data of its own
  std::map<std::string, std::string> hints;  // for MPI-IO
  Journal* journal = nullptr;  // never null; it is idle except on aggregator 0 of a file that is written
  UnflushedWrites* unflushed = nullptr;  // never null

  // Never null. A backend sets it, on every aggregator, when a failure leaves its library unable to shut
  // down.
  bool* cannot_shut_down = nullptr;

  // On aggregator 0, for a reader: the header that stands in for a classic file's own, if it is not empty.
  std::string confirmed_header;
};

// One file in one format. Every call is collective over the group, with the same arguments everywhere except
// for the data, and either succeeds everywhere or throws the same Error everywhere. The backend reads the
// schema that it was made with, which outlives it. Its destructor never enters a collective.
class FormatBackend {
 public:
  FormatBackend() = default;
  FormatBackend(const FormatBackend&) = delete;
  FormatBackend& operator=(const FormatBackend&) = delete;
  virtual ~FormatBackend() = default;

  // Brings the file's definitions, and the lengths of its unlimited dimensions, up to the schema's, and
  // reserves the space that they need. Costs next to nothing when nothing changed.
  virtual void define() = 0;

  // Whether define() would now have to move data that the file holds.
  virtual bool must_move_data() const { return false; }

  // Not collective. The answers are valid from define() or from opening until the next define().
  virtual Layout layout(proto::VariableId variable) const = 0;
  virtual bool fills_itself(proto::VariableId variable) const = 0;  // unwritten values already read as fill

  // `variables` lists, in ascending order, those that any aggregator has a run of. Runs come in the
  // order of their addresses, lie within the defined lengths, and in a write do not overlap.
  virtual void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) = 0;
  virtual void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) = 0;

  // The values come from, and go to, aggregator 0 alone. A get returns those of each part.
  virtual void put(proto::VariableId variable, const Slabs& slabs) = 0;
  virtual std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs) = 0;

  // Lets any aggregator read or overwrite what another has written. A backend that sees to that by itself
  // does nothing here.
  virtual void flush_to_peers() {}

  // On return the file is valid, and all that was written has been handed to the operating system.
  virtual void flush() = 0;

  // Flushes, and closes every handle. After a failed write, it releases only what it safely can.
  virtual void close() = 0;

  // Closes every handle for the time being. Other programs still see a file that was synced as that sync left
  // it. After either kind of closing, reopen() comes before any other use, with a new path to the file.
  virtual void suspend() = 0;
  virtual void reopen(const std::filesystem::path& path) = 0;
};

// Makes the backends of one family of formats, and holds what they share. If the file exists, `schema` is
// replaced by the file's, with every variable marked as written.
using Driver =
    std::function<std::unique_ptr<FormatBackend>(const BackendOptions& options, proto::Schema& schema)>;

Driver classic_driver(const AggregatorGroup& group);
Driver hdf5_driver(const AggregatorGroup& group, std::uint32_t open_datasets, const ForkServer* inspector);

}  // namespace millrace::server
