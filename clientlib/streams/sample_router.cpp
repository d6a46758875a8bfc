#include "clientlib/streams/sample_router.hpp"

#include <algorithm>

namespace millrace::client {

void SampleRouter::add_variable(bool wanted_at_start) {
  fields_.push_back({.wanted_at_start = wanted_at_start});
}

void SampleRouter::connect(std::deque<Stream>& streams, std::deque<LevelSet>& levels) {
  connected_ = true;
  fields_.resize(context_.model.all().size());
  for (Stream& stream : streams) {
    for (OutputVariable& output : stream.outputs()) {
      if (output.accumulator) {
        fields_[output.source.id].uses.push_back({.stream = &stream, .output = &output});
      }
      if (output.weight != nullptr) {
        fields_[output.weight->id].as_weight.push_back({.stream = &stream, .output = &output});
      }
    }
  }
  for (LevelSet& each : levels) {
    connect_levels(each);
    move_first_samples(each);
  }
  for (const ModelVariable& variable : context_.model.all()) {
    FieldUses& field = fields_[variable.id];
    for (const auto& [stream, output] : field.uses) {
      if (field.wanted_at_start && was_sent(variable.id) && stream->wants(*output) &&
          output->definition.operation == proto::Operation::instant) {
        accumulate(*output, held_sample(variable.id));
      }
    }
    field.held = std::vector<double>();
    if (variable.values && !field.as_weight.empty()) {
      hold(variable.id, variable.sample_of(variable.stored_values(), converted_));
    }
  }
}

// Levels that the model gives once are searched once.
void SampleRouter::connect_levels(LevelSet& levels) {
  bool is_constant = true;
  for (const ModelVariable* input : std::set(levels.inputs().begin(), levels.inputs().end())) {
    if (input != nullptr && !input->values) {
      fields_[input->id].as_input.push_back(&levels);
      is_constant = false;
    }
  }
  if (is_constant) {
    levels.search({});
  }
  for (const ModelVariable* member : levels.members) {
    fields_[member->original->id].on_levels.emplace_back(&levels, member);
  }
}

// Holds, on the levels, the instants that were sent before the streams existed.
void SampleRouter::move_first_samples(LevelSet& levels) {
  const auto takes_instant = [](const Use& use) {
    return use.output->definition.operation == proto::Operation::instant && use.stream->wants(*use.output);
  };
  for (const ModelVariable* member : levels.members) {
    const std::uint32_t original = member->original->id;
    if (!fields_[original].wanted_at_start || !was_sent(original) ||
        std::ranges::none_of(fields_[member->id].uses, takes_instant)) {
      continue;
    }
    if (unsent_input(levels) != nullptr) {
      refuse_unsent_input(levels, *member);
    }
    search(levels, nullptr, held_sample(original));
    hold(member->id, levels.apply(*member, held_sample(original)));
    fields_[member->id].sent_at = context_.now.step;
    fields_[member->id].wanted_at_start = true;
  }
}

const ModelVariable* SampleRouter::unsent_input(const LevelSet& levels) const {
  for (const ModelVariable* input : levels.inputs()) {
    if (input != nullptr && !input->values && !was_sent(input->id)) {
      return input;
    }
  }
  return nullptr;
}

bool SampleRouter::wanted(const LevelSet& levels) const {
  return std::ranges::any_of(levels.members,
                             [&](const ModelVariable* member) { return is_taken(member->id); });
}

// By a statistic, on the levels that it has.
bool SampleRouter::is_taken(std::uint32_t field) const {
  const auto wants = [](const Use& use) { return use.stream->wants(*use.output); };
  return std::ranges::any_of(fields_[field].uses, wants) ||
         std::ranges::any_of(fields_[field].as_weight, wants);
}

bool SampleRouter::wanted(std::uint32_t field) const {
  const FieldUses& of = fields_[field];
  if (!connected_) {
    return of.wanted_at_start;
  }
  return is_taken(field) ||
         std::ranges::any_of(of.on_levels, [&](auto& each) { return is_taken(each.second->id); }) ||
         std::ranges::any_of(of.as_input, [&](const LevelSet* each) { return wanted(*each); });
}

void SampleRouter::hold(std::uint32_t field, const Sample& sample) {
  fields_[field].held.resize(sample.values.count);
  copy_sample(sample, fields_[field].held);
}

Sample SampleRouter::held_sample(std::uint32_t field) const {
  return {.values = fields_[field].held, .fill = {}};
}

void SampleRouter::accumulate(OutputVariable& output, const Sample& sample) {
  std::span<const double> weights;
  if (output.weight != nullptr) {
    const Input selected = output.grid.select(fields_[output.weight->id].held, selected_weights_);
    weights = {static_cast<const double*>(selected.data), selected.count};
  }
  output.first_accumulator().add(
      {.values = output.grid.select(sample.values, selected_), .fill = sample.fill}, step_us_, weights);
}

void SampleRouter::send(std::uint32_t field, const Input& values) {
  const ModelVariable& variable = context_.model.all()[field];
  const Sample sample = variable.sample_of(values, converted_);
  deliver(field, sample);
  send_to_levels(variable, sample);
}

// The inputs other than `sent` are held.
void SampleRouter::search(LevelSet& levels, const ModelVariable* sent, const Sample& sample) {
  std::array<std::optional<Sample>, 2> samples;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (const ModelVariable* const input = levels.inputs().at(i); input != nullptr && !input->values) {
      samples.at(i) = input == sent ? sample : held_sample(input->id);
    }
  }
  levels.search(samples);
}

// A field is held only if it comes before the last input of its levels.
void SampleRouter::send_to_levels(const ModelVariable& field, const Sample& sample) {
  bool is_needed_later = false;
  for (LevelSet* levels : fields_[field.id].as_input) {
    if (!wanted(*levels)) {
      continue;
    }
    if (unsent_input(*levels) != nullptr) {
      is_needed_later = true;
      continue;
    }
    search(*levels, &field, sample);
    for (const ModelVariable* member : levels->members) {
      if (awaiting_levels_.erase(member) > 0) {
        deliver(member->id, levels->apply(*member, held_sample(member->original->id)));
      }
    }
  }
  for (const auto& [levels, member] : fields_[field.id].on_levels) {
    if (is_taken(member->id) && unsent_input(*levels) == nullptr) {
      deliver(member->id, levels->apply(*member, sample));
    } else if (is_taken(member->id)) {
      awaiting_levels_.emplace(member, levels);
      is_needed_later = true;
    }
  }
  if (is_needed_later) {
    hold(field.id, sample);
  }
}

// A weight is always held. A weighted field is held only if it comes before its weight.
void SampleRouter::deliver(std::uint32_t field, const Sample& sample) {
  FieldUses& of = fields_[field];
  of.sent_at = context_.now.step;
  bool held = !connected_ || !of.as_weight.empty();
  if (held) {
    hold(field, sample);
  }
  for (const auto& [stream, output] : of.uses) {
    if (!stream->wants(*output)) {
      continue;
    }
    if (output->weight != nullptr && !output->weight->values && !was_sent(output->weight->id)) {
      ++awaiting_weights_;
      if (!held) {
        hold(field, sample);
        held = true;
      }
    } else {
      accumulate(*output, sample);
    }
  }
  for (const auto& [stream, output] : of.as_weight) {
    if (output->source.id != field && was_sent(output->source.id) && stream->wants(*output)) {
      --awaiting_weights_;
      accumulate(*output, held_sample(output->source.id));
    }
  }
}

void SampleRouter::refuse_unsent_input(const LevelSet& levels, const ModelVariable& member) const {
  proto::fail(ErrorCode::invalid, levels.place(), ": the model sent '", member.name, "' at ",
              context_.calendar.format(context_.now.time), ", but not '", unsent_input(levels)->name,
              "', which gives its levels");
}

void SampleRouter::end_step() const {
  if (!awaiting_levels_.empty()) {
    const auto [member, levels] =
        *std::ranges::min_element(awaiting_levels_, {}, [](auto& each) { return each.first->id; });
    refuse_unsent_input(*levels, *member);
  }
  for (std::uint32_t field = 0; awaiting_weights_ > 0 && field < fields_.size(); ++field) {
    for (const auto& [stream, output] : fields_[field].uses) {
      if (was_sent(field) && output->weight != nullptr && !output->weight->values &&
          !was_sent(output->weight->id) && stream->wants(*output)) {
        proto::fail(ErrorCode::invalid, stream->definition().place(output->definition.line),
                    ": the model sent '", output->source.name, "' at ",
                    context_.calendar.format(context_.now.time), ", but not its weight '",
                    output->weight->name, "'");
      }
    }
  }
}

}  // namespace millrace::client
