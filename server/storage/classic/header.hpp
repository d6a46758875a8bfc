// The header of a classic file, to and from a schema. Nothing here is collective.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/model/schema.hpp"
#include "server/storage/classic/dataset.hpp"

namespace millrace::server::classic {

// Checks the file, and reads its definitions into `schema`. Returns the result of read_offsets().
std::vector<std::uint64_t> load_header(const Descriptor& file, const BackendOptions& options,
                                       proto::Schema& schema);

// The same for the header that the file has now, however short the rest of it is.
std::vector<std::uint64_t> parse_header(const Descriptor& file, const BackendOptions& options,
                                        proto::Schema& schema);

// Opens the file anew, and throws unless its header holds the schema's definitions. Open MPI's ompio does not
// report a write that failed.
void verify_header(const BackendOptions& options, const proto::Schema& schema);

constexpr std::uint64_t record_count_offset = 4;
std::string encode_record_count(Format format, std::uint64_t records);

// Remembers which revision of a schema the file's header holds. Dimensions and variables have the same
// numbers in the header and in the schema.
class Header {
 public:
  Header() = default;
  explicit Header(const proto::Schema& held);

  bool is_behind(const proto::Schema& schema) const { return revision_ != schema.revision(); }

  bool is_written() const { return revision_.has_value(); }

  // Makes the dataset, which is in define mode, hold the schema's definitions.
  void catch_up(const Dataset& dataset, const proto::Schema& schema) const;

 private:
  std::optional<std::uint64_t> revision_;
  std::vector<std::string> dimension_names_;
  std::vector<std::string> variable_names_;
  std::uint64_t root_revision_ = 0;
  std::vector<std::uint64_t> variable_revisions_;
};

}  // namespace millrace::server::classic
