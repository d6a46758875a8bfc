// Takes each field that the model sends to the accumulators that want it.
#pragma once

#include <deque>

#include "clientlib/streams/stream.hpp"

namespace millrace::client {

class SampleRouter {
 public:
  explicit SampleRouter(const StreamContext& context) : context_(context) {}

  // For each of the model's variables in turn. What is sent before the streams exist is kept for them, if the
  // field is `wanted_at_start`.
  void add_variable(bool wanted_at_start);

  // Connects the streams, and gives them what was kept.
  void connect(std::deque<Stream>& streams, std::deque<LevelSet>& levels);

  void begin_step(std::int64_t length_us) { step_us_ = length_us; }

  // Throws if a field was sent without its weight, or without what gives its levels.
  void end_step() const;

  bool was_sent(std::uint32_t field) const { return fields_[field].sent_at == context_.now.step; }
  bool wanted(std::uint32_t field) const;

  // Notes the send of a field that is not wanted.
  void skip(std::uint32_t field) { fields_[field].sent_at = context_.now.step; }
  void send(std::uint32_t field, const Input& values);

 private:
  struct Use {
    Stream* stream;
    OutputVariable* output;
  };

  struct FieldUses {
    std::int64_t sent_at = -1;  // a step
    bool wanted_at_start = false;
    std::vector<Use> uses;
    std::vector<Use> as_weight;
    std::vector<LevelSet*> as_input;  // it is their `by` or their `thickness`
    std::vector<std::pair<LevelSet*, const ModelVariable*>> on_levels;  // itself, on other levels
    std::vector<double> held;  // the last sample, if it is needed later; proto::gap where missing
  };

  void connect_levels(LevelSet& levels);
  void move_first_samples(LevelSet& levels);
  const ModelVariable* unsent_input(const LevelSet& levels) const;
  bool is_taken(std::uint32_t field) const;
  bool wanted(const LevelSet& levels) const;
  void search(LevelSet& levels, const ModelVariable* sent, const Sample& sample);
  void send_to_levels(const ModelVariable& field, const Sample& sample);
  void deliver(std::uint32_t field, const Sample& sample);
  [[noreturn]] void refuse_unsent_input(const LevelSet& levels, const ModelVariable& member) const;
  void hold(std::uint32_t field, const Sample& sample);
  Sample held_sample(std::uint32_t field) const;
  void accumulate(OutputVariable& output, const Sample& sample);

  const StreamContext& context_;
  std::vector<FieldUses> fields_;
  bool connected_ = false;
  std::int64_t step_us_ = 0;
  std::size_t awaiting_weights_ = 0;  // outputs whose field has been sent in this step, but not its weight
  std::map<const ModelVariable*, const LevelSet*> awaiting_levels_;  // likewise, fields on other levels
  std::vector<double> converted_;
  std::vector<double> selected_;
  std::vector<double> selected_weights_;
};

}  // namespace millrace::client
