// Aggregators without clients: carries out on storage what each line of standard input says, in JSON, and
// answers on standard output. Values come from, and go to, a file that the line names.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/shares.hpp"
#include "server/storage/backend/mpi_io.hpp"
#include "server/storage/standalone.hpp"
#include "server/storage/storage.hpp"
#include "server/system/descriptor.hpp"

namespace {

using namespace millrace;
using namespace millrace::server;
using Json = nlohmann::json;
using proto::Shape;
using proto::VariableId;

std::string contents(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

std::string from_list(const Json& list) {
  const std::vector<std::uint8_t> bytes = list;
  return {bytes.begin(), bytes.end()};
}

Json describe(const std::vector<proto::Attribute>& attributes) {
  Json list = Json::array();
  for (const auto& [name, type, bytes, revision] : attributes) {
    list.push_back({name, proto::name_of(type), std::vector<std::uint8_t>(bytes.begin(), bytes.end())});
  }
  return list;
}

Json describe(const proto::Schema& schema) {
  Json all{{"groups", Json::array()}, {"dimensions", Json::array()}, {"variables", Json::array()}};
  for (const auto& group : schema.groups()) {
    all["groups"].push_back({{"name", group.name}, {"attributes", describe(group.attributes)}});
  }
  for (const auto& dimension : schema.dimensions()) {
    all["dimensions"].push_back({dimension.name, dimension.length, dimension.unlimited});
  }
  for (const auto& variable : schema.variables()) {
    all["variables"].push_back({{"name", variable.name},
                                {"type", proto::name_of(variable.type)},
                                {"dimensions", variable.dimensions},
                                {"unsupported", variable.unsupported},
                                {"attributes", describe(variable.attributes)}});
  }
  return all;
}

proto::Encoding encoding_of(const Json& line) {
  Compression compression = proto::parse_compression(line.value("compression", "none"));
  compression.shuffle = line.value("shuffle", true);
  return {.chunks = line.value("chunks", Shape()),
          .compression = compression,
          .keep_bits = line.value("keep_bits", 0)};
}

proto::Owner owner_of(const proto::Schema& schema, const std::string& name) {
  const auto group = schema.find_group(name);
  return group ? proto::Owner(*group) : schema.find_variable(name).value();
}

proto::Definition definition_of(const proto::Schema& schema, const Json& line) {
  const std::string verb = line["do"];
  const std::string name = line["name"];
  if (verb == "group") {
    return proto::AddGroup{name};
  }
  if (verb == "dimension") {
    return proto::Dimension{.name = name, .length = line["length"], .unlimited = line["length"] == 0};
  }
  if (verb == "encode") {
    return proto::SetEncoding{.variable = schema.find_variable(name).value(), .encoding = encoding_of(line)};
  }
  if (verb == "remove") {
    return proto::RemoveAttribute{.owner = owner_of(schema, line["owner"]), .name = name};
  }
  const Type type = proto::parse_type(line["type"].get<std::string>());
  if (verb == "attribute") {
    return proto::SetAttribute{.owner = owner_of(schema, line["owner"]),
                               .attribute = {.name = name, .type = type, .bytes = from_list(line["bytes"])}};
  }
  proto::Variable variable{.name = name, .type = type, .encoding = encoding_of(line)};
  for (const Json& dimension : line["dimensions"]) {
    variable.dimensions.push_back(schema.find_dimension(dimension).value());
  }
  return variable;
}

// Gives out a record's values as the ranks' pieces would, and counts what it is asked for.
class CountingSource final : public Pieces {
 public:
  CountingSource(std::string_view values, std::size_t width) : values_(values), width_(width) {}

  void assemble(std::uint64_t first, std::uint64_t count, std::byte* target) const override {
    const std::size_t bytes = values_.copy(reinterpret_cast<char*>(target), count * width_, first * width_);
    const std::scoped_lock lock(mutex_);
    total_ += bytes;
    largest_ = std::max<std::uint64_t>(largest_, bytes);
  }

  void distribute(std::uint64_t, std::uint64_t, const std::byte*) const override {
    throw std::logic_error("a write has changed its pieces");
  }

  // Collective, and in bytes.
  Json counts(const AggregatorGroup& group) const {
    group.sum({&total_, 1});
    group.maximum({&largest_, 1});
    return {{"total", total_}, {"largest", largest_}};
  }

 private:
  std::string_view values_;
  std::size_t width_;
  mutable std::mutex mutex_;
  mutable std::uint64_t total_ = 0;
  mutable std::uint64_t largest_ = 0;
};

class StorageWorker {
 public:
  StorageWorker(const StorageSettings& settings, std::uint64_t scratch)
      : storage_(group_, settings, scratch) {}

  void run() {
    for (std::string text = next_line(); !text.empty(); text = next_line()) {
      Json answer;
      try {
        answer["result"] = obey(Json::parse(text));
      } catch (const Error& error) {
        answer = {{"error", error.what()}, {"code", error.code()}, {"cannot_shut_down", cannot_shut_down()}};
      }
      group_.together([] {});
      if (group_.rank() == 0) {
        std::cout << answer.dump(-1, ' ', true, Json::error_handler_t::replace) << std::endl;
      }
    }
    for (auto& [key, file] : files_) {
      file->abandon();
    }
  }

  bool cannot_shut_down() const { return storage_.cannot_shut_down(); }

 private:
  std::string next_line() const {
    std::string text;
    if (group_.rank() == 0) {
      std::getline(std::cin, text);
    }
    group_.broadcast(text);
    return text;
  }

  Json obey(const Json& line) {
    const std::string verb = line["do"];
    const std::string path = line.value("path", "");
    if (verb == "processes") {
      std::vector<std::uint64_t> ids(group_.size());
      ids[group_.rank()] = static_cast<std::uint64_t>(::getpid());
      group_.sum(ids);
      return ids;
    }
    if (verb == "recover") {
      return static_cast<int>(recover_file(path));
    }
    if (verb == "cycle") {
      for (int i = 0; i < line["times"]; ++i) {
        storage_.open(path, line["append"] ? Mode::append : Mode::read, {})->close();
      }
      return {};
    }
    if (verb != "create" && verb != "open") {
      return obey(line, *files_.at(line["file"]));
    }
    const proto::FileOptions options{.format = proto::parse_format(line.value("format", "netcdf4")),
                                     .publish_at_sync = line.value("publish", false),
                                     .header_reserve = 1024,
                                     .stripe_size = line["stripe"]};
    auto file = verb == "create" ? storage_.create(path, options)
                                 : storage_.open(path, line["append"] ? Mode::append : Mode::read, options);
    files_[line["file"]] = std::move(file);
    return {};
  }

  Json obey(const Json& line, CrashSafeFile& file) {
    const std::string verb = line["do"];
    if (verb == "schema") {
      return describe(file.schema());
    }
    if (verb == "write" || verb == "read") {
      return transfer(line, file);
    }
    if (verb == "put" || verb == "get") {
      transfer_slab(line, file);
    } else if (verb == "sync") {
      file.sync();
    } else if (verb == "close") {
      files_.extract(line["file"]).mapped()->close();
    } else {
      file.define(definition_of(file.schema(), line));
    }
    return {};
  }

  void transfer_slab(const Json& line, CrashSafeFile& file) const {
    const VariableId id = file.schema().find_variable(line["name"]).value();
    const proto::Slab slab{.start = line["start"], .count = line["count"], .stride = line["stride"]};
    const std::string path = line["values"];
    if (line["do"] == "put") {
      const std::string values = group_.rank() == 0 ? contents(path) : "";
      file.put_slabs(id, {.bounds = slab, .parts = {{.slab = slab, .values = values}}});
    } else if (const auto parts = file.get_slabs(id, {.bounds = slab, .parts = {{.slab = slab}}});
               group_.rank() == 0) {
      const std::string values = parts.empty() ? "" : parts.front();
      std::ofstream(path) << values;
    }
  }

  // Each cell goes whole to the aggregator whose share holds its middle, or to the one `shift` after that.
  std::vector<ValueRun> my_value_runs(const CrashSafeFile& file, const Target& target, proto::Range range,
                                      std::string& values, std::uint32_t shift) const {
    const Layout layout = file.layout(target.variable);
    const std::uint64_t size = size_of(file.schema()[target.variable].type);
    const std::uint64_t record = target.record.value_or(0);
    const proto::Shares shares(target.shape, group_.size());
    std::vector<ValueRun> value_runs;
    for (std::uint64_t at = range.begin, count = 0; at < range.end; at += count) {
      const std::uint64_t phase = (layout.origin + record * layout.record_stride + at * size) % layout.period;
      const std::uint64_t bytes = std::min(layout.unit - phase % layout.unit, layout.period - phase);
      count = std::min(range.end - at, proto::divide_up(bytes, size));
      if (layout.only_writer.value_or((shares.owner_of(at + count / 2) + shift) % group_.size()) ==
          group_.rank()) {
        value_runs.push_back({.variable = target.variable,
                              .record = record,
                              .first = at,
                              .count = count,
                              .data = reinterpret_cast<std::byte*>(&values[at * size])});
      }
    }
    return value_runs;
  }

  // All the named variables get the same values, in rounds that pay no heed to chunks. Each variable's cells
  // are shifted one aggregator further than those of the one before.
  Json transfer(const Json& line, CrashSafeFile& file) const {
    const bool writing = line["do"] == "write";
    const auto record =
        line["record"].is_null() ? std::nullopt : std::optional(line["record"].get<Shape::value_type>());
    std::vector<Target> targets;
    std::vector<VariableId> ids;
    for (const Json& name : line["names"]) {
      ids.push_back(file.schema().find_variable(name).value());
      targets.push_back({.variable = ids.back(), .record = record, .shape = line["shape"]});
    }
    std::string values = contents(line["values"]);
    const std::uint64_t elements = proto::element_count(targets.front().shape);
    const std::uint64_t step = proto::divide_up(elements, line["rounds"]);
    const CountingSource source(values, size_of(file.schema()[ids.front()].type));
    for (std::uint64_t first = 0; first < elements; first += step) {
      writing ? file.prepare_write(targets) : file.prepare_read(targets.front());
      std::vector<ValueRun> mine;
      std::uint32_t shift = line["shift"];
      for (const Target& target : targets) {
        std::ranges::copy(
            my_value_runs(file, target, {.begin = first, .end = std::min(elements, first + step)}, values,
                          shift++),
            std::back_inserter(mine));
      }
      if (line.value("source", false)) {
        for (ValueRun& value_run : mine) {
          value_run.data = nullptr;
          value_run.pieces = &source;
        }
      }
      writing ? file.write(ids, mine) : file.read(ids, mine);
      if (!writing) {
        save(mine, size_of(file.schema()[ids.front()].type), line["values"]);
      }
    }
    for (const Target& target : writing ? targets : std::vector<Target>()) {
      file.complete(target);
    }
    return source.counts(group_);
  }

  static void save(const std::vector<ValueRun>& value_runs, std::uint64_t size, const std::string& path) {
    const Descriptor out(path, O_WRONLY, "open", path);
    for (const ValueRun& value_run : value_runs) {
      check_system(::pwrite(out.number(), value_run.data, value_run.count * size,
                            static_cast<off_t>(value_run.first * size)),
                   "write", path);
    }
  }

  AggregatorGroup group_{MPI_COMM_WORLD};
  Storage storage_;
  std::map<int, std::unique_ptr<CrashSafeFile>> files_;
};

}  // namespace

// The arguments are the bounds on open files, open datasets and scratch bytes.
int main(int argc, char** argv) try {
  const std::vector<std::string> bounds(argv + 1, argv + argc);
  configure_mpi_io();
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  {
    StorageWorker storage_worker({.open_files = static_cast<std::uint32_t>(std::stoul(bounds.at(0))),
                                  .open_datasets = static_cast<std::uint32_t>(std::stoul(bounds.at(1)))},
                                 std::stoull(bounds.at(2)));
    storage_worker.run();
    if (storage_worker.cannot_shut_down()) {
      ::_exit(3);
    }
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
