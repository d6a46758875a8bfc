// The header of a classic file, to and from a schema. Nothing here is collective.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/schema.hpp"
#include "server/storage/classic/dataset.hpp"

namespace millrace::server::classic {

proto::Schema read_header(const Dataset& dataset);

// Opens the file anew, and throws unless its header holds the schema's definitions.
void verify_header(BackendOptions options, const proto::Schema& schema);

// The number of records, read and written past PnetCDF.
std::uint64_t read_record_count(const Descriptor& file, const BackendOptions& options);
void write_record_count(const Descriptor& file, const BackendOptions& options, std::uint64_t records);

// How much of a schema a header holds. Dimensions and variables have the same numbers in both.
class Header {
 public:
  Header() = default;
  explicit Header(const proto::Schema& held);

  bool is_behind(const proto::Schema& schema) const { return revision_ != schema.revision(); }

  // The dataset is in define mode.
  void catch_up(const Dataset& dataset, const proto::Schema& schema);

 private:
  std::optional<std::uint64_t> revision_;
  std::size_t dimensions_ = 0;
  std::uint64_t root_revision_ = 0;
  std::vector<std::uint64_t> variable_revisions_;
};

}  // namespace millrace::server::classic
