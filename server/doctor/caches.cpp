#include "server/doctor/caches.hpp"

#include "proto/base/errors.hpp"
#include "server/storage/file_systems/cache_probe.hpp"

namespace millrace::server::doctor {

void try_caches(const AggregatorGroup& group, const std::filesystem::path& directory, const AddFinding& add) {
  const bool shared = shares_one_cache(group, directory);
  if (group.size() == 1) {
    add("caches", [] {
      return Finding{.text = "not tried, since that takes several processes",
                     .verdict = Verdict::warning,
                     .remedy = "Give --aggregators 3 or more."};
    });
    return;
  }
  add("caches", [&]() -> Finding {
    if (!shared) {
      return {.text = "the processes have separate mounts or machines, as the next trials need"};
    }
    return {.text = "all processes share one mount of one machine, so nothing is tried between nodes",
            .verdict = Verdict::ok,
            .remedy = "For a server on several nodes, run doctor in an allocation of several."};
  });

  // A server makes the same trials where caches are separate, and does not where they are shared.
  const auto judge = [&](const std::optional<std::string>& fault, const std::string& success) -> Finding {
    if (!fault) {
      return {.text = success};
    }
    if (shared) {
      return {.text = *fault,
              .verdict = Verdict::problem,
              .remedy = "This file system loses writes on one machine. Use another."};
    }
    return {.text = *fault,
            .verdict = Verdict::warning,
            .remedy = "The server will write and read this file system from aggregator 0 alone."};
  };
  CacheProbe probe(group, directory);
  bool found = false;
  add("names", [&] {
    const std::optional<std::string> fault = probe.try_names();
    found = !fault;
    return judge(fault, "every process found a new file, and the one that took its name");
  });
  if (!found) {
    return;
  }
  const std::optional<std::string> known_fault = shared ? std::nullopt : known_cache_fault(group, directory);
  add("flushed writes", [&] {
    return judge(known_fault ? known_fault : probe.try_flushed_writes(),
                 "every process read what another had flushed");
  });
  if (!known_fault) {  // this trial reads what other nodes have flushed
    add("small writes", [&] {
      return judge(probe.try_shared_page(), "all processes wrote into one page, and nothing was lost");
    });
  }
  add("writer's lock", [&] {
    const std::optional<std::string> fault = probe.try_writer_lock();
    return warning_unless(
        !fault, fault.value_or("every process saw the lock that keeps a second server out"),
        "Two servers could write one file at once. On Lustre, the mount option flock prevents that.");
  });
}

}  // namespace millrace::server::doctor
