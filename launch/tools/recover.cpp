// millrace recover: returns a file whose server was killed to what it had confirmed.
#include <iostream>

#include "launch/cli/command.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/replacement.hpp"
#include "server/storage/standalone.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;
using server::Recovery;

void print_records(const fs::path& path, std::string_view status) {
  for (const proto::Dimension& dimension : server::summarise_file(path).unlimited) {
    std::cout << "  " << server::printable(dimension.name) << ": ";
    if (dimension.length == 0) {
      std::cout << "no record is ";
    } else if (dimension.length == 1) {
      std::cout << "record 0 is ";
    } else {
      std::cout << "records 0 to " << dimension.length - 1 << " are ";
    }
    std::cout << status << '\n';
  }
}

// Returns whether the file can be used.
bool recover_and_report(const fs::path& path, bool writer_ended) {
  const Recovery outcome = server::recover_file(path, writer_ended);
  const std::string name = "'" + server::printable(path.string()) + "'";
  switch (outcome) {
    case Recovery::no_journal:
      std::cout << name << " has no journal, as after a close, and is unchanged.\n";
      print_records(path, "in the file");
      return true;
    case Recovery::restored:
    case Recovery::last_sync_kept:
      std::cout << name << " is as its last sync left it. What was added later is cut.\n";
      print_records(path, "confirmed");
      return true;
    case Recovery::nothing_confirmed:
      std::cout << name << " was never synced, so nothing in it is confirmed. "
                << (fs::exists(path) ? "Any of its values may be missing." : "It is removed.") << '\n';
      return false;
    case Recovery::other_content:
      std::cout << name
                << " is not the file that its journal describes: it was replaced or changed since. Both are "
                   "unchanged.\n";
      return false;
  }
  return false;
}

// Users give the final name even if the file was never published, so this recovers its partial files too.
int recover(const fs::path& path, bool writer_ended) {
  std::error_code ignored;
  const fs::path partial =
      server::partial_path(fs::is_symlink(path, ignored) ? fs::weakly_canonical(path) : path);
  std::vector<fs::path> files = server::earlier_partials(partial);
  if (fs::exists(partial, ignored)) {
    files.push_back(partial);
  }
  if (files.empty() || fs::exists(path, ignored)) {
    files.insert(files.begin(), path);
  }
  bool usable = false;
  for (const fs::path& file : files) {
    usable = recover_and_report(file, writer_ended) || usable;
  }
  return usable ? 0 : 1;
}

}  // namespace

Command recover_command() {
  const auto path = std::make_shared<fs::path>();
  const auto writer_ended = std::make_shared<bool>(false);
  return {
      .name = "recover",
      .help = "Return a file whose server was killed to what it had confirmed",
      .options = {required(value_option("FILE", "", "The file, by its real name or as NAME.partial", *path,
                                        parse_path)),
                  switch_option("--writer-ended",
                                "The file's server is gone, though the file system's locks cannot show that",
                                *writer_ended)},
      .execute = [path, writer_ended](const Invocation&) { return recover(*path, *writer_ended); }};
}

}  // namespace millrace::launch
