// Tests, across the aggregators, what parallel writing assumes of a file system. docs/deployment.md lists
// the assumptions.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/system/aggregator_group.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// Whether all aggregators reach the directory through one mount of one machine. Collective.
bool shares_one_cache(const AggregatorGroup& group, const std::filesystem::path& directory);

// Why drop_cache() cannot be relied on in the directory, where that is known of its kind of file system and
// is too rare for a trial to show. Collective, and the same everywhere.
std::optional<std::string> known_cache_fault(const AggregatorGroup& group,
                                             const std::filesystem::path& directory);

// Every call is collective. A trial returns what went wrong, the same everywhere, or nothing if the
// assumption held. Each throws the same Error everywhere if a system call fails.
class CacheProbe {
 public:
  // The trials make two hidden files in the directory, and the destructor removes them.
  CacheProbe(const AggregatorGroup& group, const std::filesystem::path& directory);
  CacheProbe(const CacheProbe&) = delete;
  CacheProbe& operator=(const CacheProbe&) = delete;
  ~CacheProbe();

  // Every node finds a new file, and then the one that replaces it. The other trials need this one to pass.
  std::optional<std::string> try_names();

  // A node reads what another has overwritten or appended, once that is flushed and its own cache dropped.
  std::optional<std::string> try_flushed_writes();

  // Nodes that have a page cached write different bytes of it, and all are kept.
  std::optional<std::string> try_shared_page();

  // A lock that one node holds on the file stops the others. Millrace needs this only to keep a second server
  // out.
  std::optional<std::string> try_writer_lock();

 private:
  std::optional<std::string> try_new_file();
  void write(std::uint64_t offset, const std::string& bytes) const;
  void flush() const;
  std::optional<std::string> compare(const std::string& what) const;

  const AggregatorGroup& group_;
  std::filesystem::path path_;
  std::filesystem::path renamed_;
  Descriptor file_;
  std::string expected_;  // all bytes of the file
};

}  // namespace millrace::server
