// Notices when another program has moved the values of a file that is being read, as netCDF-C does when a
// header grows, and as `cp` may. Their old offsets would give numbers that nobody wrote there.
#pragma once

#include <set>

#include "proto/resident/page_cache.hpp"
#include "server/storage/classic/geometry.hpp"

namespace millrace::server::classic {

// For aggregator 0. Appended records, renames and new attributes that move nothing do no harm.
class HeaderWatch {
 public:
  // The arguments outlive it, and describe the file as the reader knows it.
  HeaderWatch(const Descriptor& file, const BackendOptions& options, const proto::Schema& schema,
              const Geometry& geometry)
      : file_(file), options_(options), schema_(schema), geometry_(geometry) {}

  void start();  // before the header is loaded

  // Called after the variables have been read. Throws if one of them is no longer where it was.
  void check(std::span<const proto::VariableId> variables);

 private:
  std::uint64_t hash_of_header() const;
  bool find_moved();
  bool is_in_place(proto::VariableId id, const proto::Schema& schema, const Geometry& geometry) const;

  const Descriptor& file_;
  const BackendOptions& options_;
  const proto::Schema& schema_;
  const Geometry& geometry_;
  std::string signature_;
  std::optional<proto::FileVersion> version_;  // at the last look
  std::optional<std::uint64_t> header_hash_;   // likewise
  std::set<proto::VariableId> moved_;
};

}  // namespace millrace::server::classic
