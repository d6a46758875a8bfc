#include "launch/tools/copy/copy_plan.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

// A map from a decomposition file is always used, because its holes must appear in the copy.
bool CopyPlan::is_whole(std::size_t variable) const {
  const Pattern pattern = assignment.distributions[assignment.of_array[variable]].pattern;
  const bool large =
      variable_bytes(schema, variable) / std::max<std::uint64_t>(1, record_count(schema, variable)) >
      most_bytes_per_rank * choice.clients;
  return pattern == Pattern::whole ||
         (pattern != Pattern::map && !source_axes(variable) && (large || !deep_chunks[variable].empty()));
}

// The ranks are needed for integers, other orders of dimensions, chunks of many levels, and a decomposition
// that was asked for.
bool CopyPlan::bypasses_ranks(std::size_t variable) const {
  const proto::Variable& stored = schema.variables()[variable];
  const std::optional<proto::Range> axes = source_axes(variable);
  if (!axes || axes->end != schema.record_shape(variable_id(variable)).size()) {
    return false;
  }
  const std::span chunks(stored.encoding.chunks);
  const bool deep = stored.encoding.compression.codec != Codec::none && !chunks.empty() &&
                    proto::element_count(chunks.first(chunks.size() - axes->size())) > most_records_per_chunk;
  return (stored.type == Type::float32 || stored.type == Type::float64) && !deep &&
         request.decomposition.sources.empty();
}

std::optional<proto::Range> CopyPlan::source_axes(std::size_t variable) const {
  const std::string& name = schema.variables()[variable].name;
  return regridded && regridded->axes.contains(name) ? std::optional(regridded->axes.at(name)) : std::nullopt;
}

CopyPlan plan_copy(const CopyRequest& request, Service& service) {
  for (const fs::path& read : {request.input, request.weights}) {
    if (std::error_code ignored; fs::equivalent(read, request.output, ignored)) {
      proto::fail(
          ErrorCode::invalid, "'", read.string(),
          read == request.input ? "' cannot be copied onto itself" : "' would be replaced by the copy");
    }
  }
  if (request.min_area && request.weights.empty()) {
    proto::fail(ErrorCode::invalid, "--min-area needs --regrid");
  }
  CopyPlan plan{.request = request, .service = service};
  plan.choice = choose(request.decomposition, service);
  plan.schema = read_schema(request.input, service, plan.left_out);
  try {
    std::uint64_t least_cells = least_worth_decomposing;
    plan.output = plan.schema;
    if (!request.weights.empty()) {
      plan.regridded = regrid_schema(plan.schema, request.weights, service, plan.left_out);
      plan.schema = plan.regridded->input;
      plan.output = plan.regridded->output;
      least_cells = std::min(least_cells, proto::element_count(plan.regridded->grids.source));
    }
    plan.deep_chunks = deep_chunks_of(plan.schema, request.encoding);
    apply_encoding(plan.output, request.encoding);
    plan.assignment = assign(plan.choice, arrays_of(plan.schema), least_cells);
  } catch (const Error& error) {
    throw proto::within(proto::concat("cannot copy '", request.input.string(), "'"), error);
  }
  return plan;
}

}  // namespace millrace::launch
