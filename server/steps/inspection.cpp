#include "server/steps/inspection.hpp"

#include <algorithm>

#include "proto/model/elements.hpp"
#include "proto/wire/streams.hpp"
#include "server/steps/job_paths.hpp"
#include "server/streams/stream_file.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// See ReadPart.
std::vector<double> read_part(const StepContext& context, CrashSafeFile& file, VariableId id,
                              std::uint64_t part, std::uint64_t round) {
  const Shape shape = file.schema().shape(id);
  const Type type = file.schema()[id].type;
  std::vector<std::byte> stored;
  context.group.together([&] { stored.resize(part * size_of(type)); });
  const RecordTransfer transfer{.target = {.variable = id, .shape = shape},
                                .values = stored.data(),
                                .planes = Planes{.elements = part * context.group.size(),
                                                 .part = part,
                                                 .numbers = {.begin = round, .end = round + 1}}};
  context.load(file, {&transfer, 1}, 0, false);
  const std::uint64_t first =
      std::min((round * context.group.size() + context.group.rank()) * part, element_count(shape));
  std::vector<double> values(std::min(part, element_count(shape) - first));
  convert(type, stored.data(), Type::float64, reinterpret_cast<std::byte*>(values.data()), values.size(),
          default_fill(Type::float64));
  return values;
}

void with_weight_file(const StepContext& context, const std::string& path,
                      const std::function<void(const WeightFile&)>& use) {
  const PhaseTimer timed(Phase::regrid, path);
  const std::unique_ptr<CrashSafeFile> file = context.storage.open(path, Mode::read, {});
  try {
    use(WeightFile(context.group, file->schema(),
                   [&](VariableId id, std::uint64_t part, std::uint64_t round) {
                     return read_part(context, *file, id, part, round);
                   }));
  } catch (const Error& error) {
    file->abandon();
    throw within("the weight file '" + path + "'", error);
  }
  file->close();
}

}  // namespace

std::string inspect(const StepContext& context, const wire::Inspect& call) {
  context.check_path(call.path(), call.directory());
  std::string answer;
  switch (call.what()) {
    case wire::Inspect::STREAM_FILE:
      context.group.on_first([&] { answer = encode(read_stream_file(call.path())); });
      context.group.broadcast(answer);
      break;
    case wire::Inspect::WEIGHT_FILE:
      with_weight_file(context, call.path(), [&](const WeightFile& file) { answer = encode(file.grids()); });
      break;
    case wire::Inspect::NEW_FILE:
      context.group.on_first([&] { check_can_create(call.path()); });
      break;
    default:
      context.group.on_first([&] { check_can_add(call.path()); });
      break;
  }
  return answer;
}

std::shared_ptr<Weights> load_weights(const StepContext& context, const wire::LoadWeights& call,
                                      std::uint64_t most_bytes) {
  context.check_path(call.path(), call.directory());
  std::shared_ptr<Weights> weights;
  with_weight_file(context, call.path(), [&](const WeightFile& file) {
    weights = std::make_shared<Weights>(context.group, context.regridding_threads, file, call,
                                        context.settings.memory, most_bytes);
  });
  return weights;
}

}  // namespace millrace::server
