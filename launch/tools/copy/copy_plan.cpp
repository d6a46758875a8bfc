#include "launch/tools/copy/copy_plan.hpp"

#include <algorithm>
#include <map>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/storage/standalone.hpp"

namespace millrace::launch {
namespace {

// Copying record by record decompresses and compresses a chunk once for each record in it. With more records
// in a chunk than this, it is faster for one rank to copy chunk by chunk.
constexpr std::uint64_t most_records_per_chunk = 4;

// A rank holds its part of one record, or of a whole variable without records. If the parts would be larger
// than this, rank 0 copies the variable in pieces.
constexpr std::uint64_t most_bytes_per_rank = 32U << 20;

// The original's chunks, where they hold many records and either file compresses them.
std::vector<proto::Shape> deep_chunks_of(const proto::Schema& original, const Encoding& encoding) {
  const bool compressing = encoding.compression.value_or(Compression{}).codec != Codec::none;
  std::vector<proto::Shape> result;
  for (std::size_t variable = 0; variable < original.variables().size(); ++variable) {
    const proto::Encoding& stored = original.variables()[variable].encoding;
    const proto::Shape& chunks = stored.chunks;
    const bool compressed = compressing || stored.compression.codec != Codec::none;
    const bool deep = !chunks.empty() &&
                      std::min(chunks.front(), record_count(original, variable)) > most_records_per_chunk;
    result.push_back(compressed && deep ? chunks : proto::Shape{});
  }
  return result;
}

// A decomposition file only says which rank carries a cell. Its holes and repeats must not reach the copy.
void complete_maps(CopyPlan& plan) {
  std::map<std::shared_ptr<const Map>, std::shared_ptr<const Map>> completed;
  std::vector<Distribution> distributions = plan.assignment.distributions;
  for (std::size_t variable = 0; variable < plan.schema.variables().size(); ++variable) {
    const std::size_t number = plan.assignment.of_array[variable];
    const std::shared_ptr<const Map>& given = plan.assignment.distributions[number].map;
    if (given && !plan.is_whole(variable)) {
      if (!completed.contains(given)) {
        completed[given] = std::make_shared<const Map>(with_every_cell_once(*given));
      }
      distributions[number].map = completed[given];
    }
  }
  plan.assignment.distributions = std::move(distributions);
}

// An unlimited dimension grows only as values are written along it.
void note_lost_lengths(const proto::Schema& output, std::vector<std::string>& left_out) {
  std::vector<bool> grows(output.dimensions().size());
  for (std::size_t variable = 0; variable < output.variables().size(); ++variable) {
    if (proto::element_count(output.shape(variable_id(variable))) > 0) {
      for (const proto::DimensionId dimension : output.variables()[variable].dimensions) {
        grows[proto::index_of(dimension)] = true;
      }
    }
  }
  for (std::size_t number = 0; number < grows.size(); ++number) {
    const proto::Dimension& dimension = output.dimensions()[number];
    if (dimension.unlimited && dimension.length > 0 && !grows[number]) {
      left_out.push_back(proto::concat("the length (", dimension.length, ") of the unlimited dimension '",
                                       dimension.name, "', along which no value is copied"));
    }
  }
}

}  // namespace

bool CopyPlan::is_whole(std::size_t variable) const {
  const Pattern pattern = assignment.distributions[assignment.of_array[variable]].pattern;
  const bool large =
      variable_bytes(schema, variable) / std::max<std::uint64_t>(1, record_count(schema, variable)) >
      most_bytes_per_rank * choice.clients;
  return pattern == Pattern::whole || (!source_layout(variable) && (large || !deep_chunks[variable].empty()));
}

// The ranks are needed for integers, other orders of dimensions or cells, chunks of many levels, and a
// decomposition that was asked for.
bool CopyPlan::bypasses_ranks(std::size_t variable) const {
  const proto::Variable& stored = schema.variables()[variable];
  const std::optional<detail::SourceLayout> layout = source_layout(variable);
  if (!layout || !layout->order.is_same() ||
      layout->axes.end != schema.record_shape(variable_id(variable)).size()) {
    return false;
  }
  const std::span chunks(stored.encoding.chunks);
  const bool deep =
      stored.encoding.compression.codec != Codec::none && !chunks.empty() &&
      proto::element_count(chunks.first(chunks.size() - layout->axes.size())) > most_records_per_chunk;
  return proto::is_real(stored.type) && !deep && request.decomposition.sources.empty();
}

std::optional<detail::SourceLayout> CopyPlan::source_layout(std::size_t variable) const {
  const std::string& name = schema.variables()[variable].name;
  return regridded && regridded->layouts.contains(name) ? std::optional(regridded->layouts.at(name))
                                                        : std::nullopt;
}

CopyPlan plan_copy(const CopyRequest& request, Service& service) {
  if ((request.min_area || request.missing_value) && request.weights.empty()) {
    proto::fail(ErrorCode::invalid, request.min_area ? "--min-area" : "--missing-value", " needs --regrid");
  }
  CopyPlan plan{.request = request, .service = service};
  plan.choice = choose(request.decomposition, service);
  plan.schema = read_schema(request.input, service, plan.left_out);
  for (const std::string& omission : server::summarise_file(request.input).omissions) {
    plan.left_out.push_back(omission);
  }
  proto::in_context("cannot copy '" + request.input.string() + "'", [&] {
    std::uint64_t least_cells = least_worth_decomposing;
    plan.output = plan.schema;
    if (!request.weights.empty()) {
      plan.regridded = regrid_schema(
          plan.schema,
          {.input = request.input, .weights = request.weights, .missing_value = request.missing_value},
          service, plan.left_out);
      plan.schema = plan.regridded->input;
      plan.output = plan.regridded->output;
      least_cells = std::min(least_cells, proto::element_count(plan.regridded->grids.source));
    }
    plan.deep_chunks = deep_chunks_of(plan.schema, request.encoding);
    apply_encoding(plan.output, request.encoding);
    plan.assignment = assign(plan.choice, arrays_of(plan.schema), least_cells);
    complete_maps(plan);
    note_lost_lengths(plan.output, plan.left_out);
  });
  return plan;
}

}  // namespace millrace::launch
