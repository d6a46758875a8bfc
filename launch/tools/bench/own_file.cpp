#include "launch/tools/bench/own_file.hpp"

#include "launch/cli/command_files.hpp"
#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* mark_attribute = "millrace_bench";

enum class Origin : std::uint8_t { absent, benchmark, other };

Origin origin_of(const fs::path& path, const fs::path& output, Service& service) {
  bool marked = false;
  try {
    service.inspect(path, [&](const File& file) {
      marked =
          file.has_attribute(mark_attribute) && file.attribute(mark_attribute).bytes() == followed(output);
    });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::connection) {
      throw;
    }
    return error.code() == ErrorCode::not_found ? Origin::absent : Origin::other;
  }
  return marked ? Origin::benchmark : Origin::other;
}

}  // namespace

void mark_as_benchmark(proto::Schema& schema, const fs::path& output) {
  schema.apply(proto::SetAttribute{.owner = proto::GroupId::root,
                                   .attribute = {.name = mark_attribute, .bytes = followed(output)}});
}

void check_only_benchmarks_replaced(const fs::path& output, Service& service) {
  for (const fs::path& data : replaced_by(output)) {
    for (const fs::path& name : {data, server::journal_path(data)}) {
      std::error_code ignored;
      if (!fs::exists(fs::symlink_status(name, ignored))) {
        continue;
      }
      // This node's cache may still have a partial file that the server has since published.
      const Origin origin = origin_of(data, output, service);
      if (origin == Origin::other || (origin == Origin::absent && name != data)) {
        proto::fail(ErrorCode::exists, "'", name.string(),
                    "' would be replaced, and is not known to be from an earlier benchmark; choose another "
                    "--output, or remove it");
      }
    }
  }
}

}  // namespace millrace::launch
