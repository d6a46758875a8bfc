// Reads and writes values at the offsets that PnetCDF gives. PnetCDF itself would copy them twice more.
#pragma once

#include <span>

#include "server/storage/classic/geometry.hpp"

namespace millrace::server::classic {

// Each run of neighbouring bytes, of however many variables, goes through a buffer that stays in the
// processor's cache, with one system call for each full buffer. Not collective.
class ClassicValueIo {
 public:
  ClassicValueIo(const Descriptor& file, const BackendOptions& options, const proto::Schema& schema,
                 const Geometry& geometry, std::uint64_t records, std::vector<std::byte>& buffer);

  void write(std::span<const ValueRun> value_runs);  // leaves their values as they are
  void read(std::span<const ValueRun> value_runs);
  void put(proto::VariableId variable, const Slabs& slabs);
  std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs);

  // Writes fill from `address` to the end of the values. No record but the last may reach past `address`.
  void fill_from(std::uint64_t address);

 private:
  template <class Transfer>
  void for_each_run(std::span<const ValueRun> value_runs, Transfer transfer);
  std::string read_slab(proto::VariableId variable, const proto::Slab& slab);

  const Descriptor& file_;
  const std::string& name_;
  const proto::Schema& schema_;
  const Geometry& geometry_;
  std::uint64_t records_;
  std::uint64_t part_bytes_;
  std::vector<std::byte>& buffer_;
};

}  // namespace millrace::server::classic
