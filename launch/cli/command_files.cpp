#include "launch/cli/command_files.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/replacement.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

// A file with every name that belongs to it. The first is its own.
struct NamedFile {
  CommandFile file;
  std::vector<fs::path> names;
};

NamedFile with_names(const CommandFile& file, bool may_have_journal) {
  std::error_code ignored;
  if (file.path.empty() || fs::is_other(file.path, ignored)) {
    return {.file = file, .names = {}};  // writing to a terminal or a pipe destroys nothing
  }
  std::vector<fs::path> names =
      file.through_server ? replaced_by(file.path) : std::vector{followed(file.path)};
  if (may_have_journal) {
    for (const fs::path& name : std::vector(names)) {
      names.push_back(server::journal_path(name));
    }
  }
  return {.file = file, .names = std::move(names)};
}

bool lead_to_one_file(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  return first == second || fs::equivalent(first, second, ignored);
}

void check_apart(const NamedFile& written, const NamedFile& kept) {
  for (const fs::path& name : written.names) {
    const auto same =
        std::ranges::find_if(kept.names, [&](const fs::path& each) { return lead_to_one_file(name, each); });
    if (same == kept.names.end()) {
      continue;
    }
    const bool is_own_name = same == kept.names.begin();
    if (is_own_name && name == written.names.front()) {
      proto::fail(ErrorCode::invalid, "'", written.file.path.string(), "' cannot be both ", kept.file.role,
                  " and ", written.file.role);
    }
    proto::fail(ErrorCode::invalid, "writing ", written.file.role, " '", written.file.path.string(),
                "' would replace '", name.filename().string(), "', which ",
                is_own_name ? "is " : "belongs to ", kept.file.role, " '", kept.file.path.string(),
                "'; write to another name, and rename the result afterwards");
  }
}

}  // namespace

void check_outputs(const CommandFiles& files) {
  std::vector<NamedFile> kept;
  for (const CommandFile& input : files.inputs) {
    kept.push_back(with_names(input, true));
  }
  for (const CommandFile& output : files.outputs) {
    NamedFile written = with_names(output, output.through_server);
    for (const NamedFile& other : kept) {
      check_apart(written, other);
    }
    kept.push_back(std::move(written));
  }
}

fs::path followed(const fs::path& path) {
  constexpr int most_links = 40;
  std::error_code failure;
  fs::path result = fs::absolute(path, failure);
  for (int links = 0; links < most_links && fs::is_symlink(result, failure); ++links) {
    result = result.parent_path() / fs::read_symlink(result, failure);
  }
  const fs::path directory = fs::weakly_canonical(result.parent_path(), failure);
  return failure ? result : directory / result.filename();
}

std::vector<fs::path> replaced_by(const fs::path& output) {
  const fs::path target = followed(output);
  const fs::path partial = server::partial_path(target);
  std::vector<fs::path> names{target, partial, server::moving_path(partial)};
  std::ranges::copy(server::earlier_partials(partial), std::back_inserter(names));
  return names;
}

}  // namespace millrace::launch
