#include "clientlib/streams/contents/binding.hpp"

#include <algorithm>

#include "proto/base/spelling.hpp"

namespace millrace::client {
namespace {

bool has_dimension(const ModelVariable* field, const std::string& dimension) {
  return field != nullptr && std::ranges::count(field->dimensions, dimension) > 0;
}

// What only the absent fields needed is no mistake.
void forget_keys_of(const std::vector<proto::StreamVariable>& absent, proto::StreamDefinition& stream,
                    const ModelVariables& model) {
  for (proto::StreamVariable& variable : stream.variables) {
    if (variable.levels && std::ranges::count(absent, variable.levels, &proto::StreamVariable::levels) > 0 &&
        !has_dimension(model.find(variable.from), stream.levels[*variable.levels].along)) {
      variable.levels.reset();
    }
  }
}

void check_levels_are_used(const proto::StreamDefinition& stream,
                           std::span<const ModelVariable* const> sources) {
  std::map<std::uint32_t, std::vector<std::string>>
      unused;  // with the dimensions of the fields that ask for them
  std::set<std::uint32_t> used;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (const std::optional<std::uint32_t> levels = stream.variables[i].levels;
        sources[i]->original != nullptr) {
      used.insert(*levels);
    } else if (levels && !sources[i]->values) {
      std::ranges::copy(sources[i]->dimensions, std::back_inserter(unused[*levels]));
    }
  }
  for (const auto& [index, dimensions] : unused) {
    if (const proto::Levels& levels = stream.levels[index]; !used.contains(index)) {
      proto::fail(ErrorCode::not_found, stream.place(levels.line), ": the levels are along '", levels.along,
                  "', which none of their fields has", proto::suggest(levels.along, dimensions));
    }
  }
}

void check_static_fields(const proto::StreamDefinition& stream, const ModelVariables& model) {
  for (const std::string& name : stream.static_fields.value_or(std::vector<std::string>())) {
    const ModelVariable* const known = model.find(name);
    stream.at_line(stream.static_line, [&] {
      if (!(known != nullptr ? *known : model.field(name)).values) {
        proto::fail(ErrorCode::invalid, "'", name, "' is not static; list it among the `fields`");
      }
    });
  }
}

const ModelVariable* weight_of(const proto::StreamDefinition& stream, const proto::StreamVariable& variable,
                               const ModelVariable& source, StreamContext& context) {
  if (variable.weight.empty()) {
    return nullptr;
  }
  const ModelVariable& given =
      *stream.at_line(variable.line, [&] { return &context.model.field(variable.weight); });
  const ModelVariable& weight = context.levels.of(stream, variable, given);
  if (weight.grid != source.grid || source.values) {
    proto::fail(ErrorCode::invalid, stream.place(variable.line), ": '", source.name,
                "' cannot be weighted by '", weight.name,
                source.values ? "', because it is static"
                : source.original != nullptr && weight.values
                    ? "', which is static and so stays on the model's levels"
                    : "', which is on another grid");
  }
  return &weight;
}

void add_accumulators(OutputVariable& output, const proto::StreamDefinition& stream,
                      const StreamContext& context) {
  const proto::StreamVariable& variable = output.definition;
  const std::size_t cells = output.grid.accumulated.local_size();
  const bool is_weighted = output.weight != nullptr;
  std::vector<std::string> steps;
  output.accumulator.emplace(variable.operation, is_weighted && !variable.of, cells);
  if (output.source.original != nullptr) {
    steps.push_back(canonical_text(stream.levels[*variable.levels]) +
                    (output.source.holds_layer_totals ? ", as totals" : ""));
  }
  if (variable.of) {
    auto windows = std::make_unique<const proto::StreamDefinition>(stream.inner_windows(variable));
    const proto::StreamClock clock(*windows, context.calendar, context.origin, context.now);
    output.inner.emplace(InnerWindow{.windows = std::move(windows),
                                     .clock = clock,
                                     .accumulator = Accumulator(variable.of->operation, is_weighted, cells)});
    steps.push_back(
        proto::concat(name_of(variable.of->operation), " of each ", in_words(variable.of->every),
                      stream.anchored_at_start ? " from the start" : "",
                      is_weighted ? ", weighted by " + variable.weight : "",
                      stream.min_valid > 0 ? proto::concat(", min-valid ", stream.min_valid) : ""));
  }
  output.sampling = proto::joined(steps, "; ");
}

}  // namespace

void leave_out_absent_fields(std::vector<proto::StreamDefinition>& streams, const StreamContext& context) {
  const auto is_absent = [&](const proto::StreamVariable& each) {
    return each.optional && context.model.find(each.from) == nullptr;
  };
  std::set<std::string> names;
  for (proto::StreamDefinition& stream : streams) {
    std::vector<proto::StreamVariable> absent;
    std::ranges::copy_if(stream.variables, std::back_inserter(absent), is_absent);
    std::ranges::transform(absent, std::inserter(names, names.end()), &proto::StreamVariable::from);
    std::erase_if(stream.variables, is_absent);
    forget_keys_of(absent, stream, context.model);
  }
  if (!names.empty()) {
    context.warn(proto::concat(streams.front().source,
                               ": the model does not define these optional fields, so they are left out: '",
                               proto::joined(names, "', '"), "'"));
  }
  std::erase_if(streams, [](const proto::StreamDefinition& stream) { return stream.variables.empty(); });
}

std::vector<OutputVariable> bind_outputs(const proto::StreamDefinition& stream, StreamContext& context) {
  std::vector<const ModelVariable*> sources;
  for (const proto::StreamVariable& variable : stream.variables) {
    const ModelVariable& field =
        *stream.at_line(variable.line, [&] { return &context.model.field(variable.from); });
    sources.push_back(&context.levels.of(stream, variable, field));
  }
  check_levels_are_used(stream, sources);
  check_static_fields(stream, context.model);
  context.grids.find_place(stream, sources);
  std::vector<OutputVariable> outputs;
  outputs.reserve(sources.size());
  for (const proto::StreamVariable& variable : stream.variables) {
    const ModelVariable& source = *sources[outputs.size()];
    outputs.push_back({.definition = variable,
                       .source = source,
                       .weight = weight_of(stream, variable, source, context),
                       .grid = context.grids.of(stream, source)});
    if (!source.values) {
      add_accumulators(outputs.back(), stream, context);
    }
  }
  return outputs;
}

}  // namespace millrace::client
