#include "clientlib/streams/sample_router.hpp"

#include <algorithm>

namespace millrace::client {

void SampleRouter::add_variable(bool wanted_at_start) {
  fields_.push_back({.wanted_at_start = wanted_at_start});
}

void SampleRouter::connect(std::deque<Stream>& streams) {
  connected_ = true;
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

bool SampleRouter::wanted(std::uint32_t field) const {
  const FieldUses& of = fields_[field];
  const auto wants = [](const Use& use) { return use.stream->wants(*use.output); };
  return connected_ ? std::ranges::any_of(of.uses, wants) || std::ranges::any_of(of.as_weight, wants)
                    : of.wanted_at_start;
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
  output.accumulator->add({.values = output.grid.select(sample.values, selected_), .fill = sample.fill},
                          step_us_, weights);
}

// A weight is always held. A weighted field is held only if it comes before its weight.
void SampleRouter::send(std::uint32_t field, const Input& values) {
  FieldUses& of = fields_[field];
  const Sample sample = context_.model.all()[field].sample_of(values, converted_);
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

void SampleRouter::end_step() const {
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
