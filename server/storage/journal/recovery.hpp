// Restoring, from its journal, a file whose writer ended before it had closed it. Nothing here is collective.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/system/descriptor.hpp"

namespace millrace::server {

enum class Recovery : std::uint8_t {
  no_journal,
  restored,           // to what the last sync confirmed
  last_sync_kept,     // that sync stored all metadata, but may not have returned
  nothing_confirmed,  // the file is new, and was never synced; it is left as it is
  other_content,      // the journal does not describe the file; both are left as they are
};

// Whether a sync that the journal announces may have returned.
enum class LastSync : std::uint8_t { unknown, failed };

// The file's own journal, or that of the partial file from which it was renamed.
std::optional<std::filesystem::path> find_journal(const Descriptor& file, const std::filesystem::path& path);

// What recover() would find.
struct Examination {
  Recovery outcome = Recovery::no_journal;
  std::filesystem::path journal;

  // Whether the writer let other programs see records or variables that no sync had confirmed.
  bool shows_unconfirmed_values = false;

  // If the outcome is `restored`: whether readers see that state already, and the confirmed header or
  // superblock.
  bool is_as_confirmed = false;
  std::string header;
};

Examination examine(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                    LastSync last_sync = LastSync::unknown);

// The caller holds the writer's lock. The journal is removed once the file is restored and flushed, so that a
// recovery that is cut short can be repeated.
Recovery recover(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                 LastSync last_sync = LastSync::unknown);

}  // namespace millrace::server
