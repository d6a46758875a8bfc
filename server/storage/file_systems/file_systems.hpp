// What the server has found out about the file systems that it uses.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "server/storage/files/caching.hpp"
#include "server/storage/files/name_cache.hpp"
#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// Every call is collective. File systems are told apart by their device number on aggregator 0.
class FileSystems {
 public:
  explicit FileSystems(const AggregatorGroup& group) : group_(group) {}

  // The first time that a file system with separate caches is to be written, this probes it, and warns if it
  // is unsafe. One that has only been read counts as safe, unless its kind has a known fault.
  Caching caching_of(const std::filesystem::path& directory, Mode mode);

  // Warns, and counts the directory's file system as unsafe from now on.
  void note_unsafe(const std::filesystem::path& directory, const std::string& fault);

  // Not collective. For aggregator 0, before it follows a path that the model may have changed.
  void renew_names(const std::filesystem::path& path) { used_names_.renew(path); }

 private:
  std::uint64_t device_of(const std::filesystem::path& directory) const;
  Caching probe(const std::filesystem::path& directory);

  const AggregatorGroup& group_;
  UsedNames used_names_;
  std::set<std::uint64_t> seen_;
  std::set<std::uint64_t> safe_;
  std::set<std::uint64_t> unsafe_;
};

}  // namespace millrace::server
