#include "clientlib/streams/restart.hpp"

#include <algorithm>
#include <set>

#include "proto/model/cf.hpp"

namespace millrace::client {
namespace {

using proto::concat;
using SavedField = SavedStream::Field;

bool is_statistic(const OutputVariable& output) {
  return output.accumulator && output.definition.operation != proto::Operation::instant;
}

// With weights, a region's dimension may be the destination's and not the model's.
bool accumulates_same_cells(const SavedStream& saved, const proto::StreamDefinition& stream,
                            const ModelVariable& source) {
  return std::ranges::all_of(source.dimensions, [&](const std::string& dimension) {
    const auto now = std::ranges::find(stream.region, dimension, &proto::RegionRange::dimension);
    const auto then = saved.region.find(dimension);
    if (now == stream.region.end() || then == saved.region.end()) {
      return now == stream.region.end() && then == saved.region.end();
    }
    const bool may_be_destination = dimension == "lat" || dimension == "lon" || dimension == "y" ||
                                    dimension == "x" || dimension == "ncol";
    return now->begin == then->second.begin && now->end == then->second.end &&
           (!may_be_destination || saved.regrids != stream.regrid.empty());
  });
}

class Restart {
 public:
  Restart(const CheckpointReader& checkpoint, const StreamContext& context)
      : checkpoint_(checkpoint), context_(context) {
    for (const SavedStream& saved : checkpoint.streams()) {
      for (const SavedField& field : saved.fields) {
        by_source_.emplace(field.definition.from, std::pair(&saved, &field));
      }
    }
  }

  void restore(Stream& stream) {
    const proto::StreamDefinition& definition = stream.definition();
    const auto found = std::ranges::find(checkpoint_.streams(), definition.name, &SavedStream::name);
    const SavedStream* const own = found != checkpoint_.streams().end() ? &*found : nullptr;
    if (own != nullptr) {
      note_known_fields(stream, *own);
    }
    if (definition.once()) {
      restore_once(stream, own);
    } else {
      restore_windows(stream, own);
    }
  }

  void name_dropped_samples() const {
    for (const SavedStream& saved : checkpoint_.streams()) {
      std::string names;
      for (const SavedField& field : saved.fields) {
        if (field.has_samples() && !continued_.contains(&field)) {
          names += concat(names.empty() ? "'" : ", '", field.definition.name, "'");
        }
      }
      if (!names.empty()) {
        context_.warn(concat("no stream goes on with ", names, " of stream '", saved.name, "' in ",
                             checkpoint_.description(), ", so the unfinished window is dropped"));
      }
    }
  }

 private:
  static bool is_unchanged(const Stream& stream, const SavedStream& saved) {
    return saved.definition == canonical_text(stream.definition());
  }

  void note_known_fields(Stream& stream, const SavedStream& own) const {
    std::map<std::string, const SavedField*> by_name;
    for (const SavedField& field : own.fields) {
      by_name.emplace(field.definition.name, &field);
    }
    const bool unchanged = is_unchanged(stream, own);
    for (std::size_t i = 0; i < stream.outputs().size(); ++i) {
      const OutputVariable& output = stream.outputs()[i];
      const auto found = by_name.find(output.definition.name);
      if (found != by_name.end() && found->second->definition.from == output.source.name) {
        stream.progress()[i] = {.is_new = false, .was_sampled = found->second->was_sampled};
        if (unchanged) {
          with_place(stream, output, [&] { check_grid(*found->second, output); });
        }
      }
    }
  }

  // The saved field with the output's samples since the window of `leader` began. The leader's own come
  // first.
  const SavedField* find(const SavedStream& leader, const Stream& stream,
                         const OutputVariable& output) const {
    const SavedField* best = nullptr;
    int best_likeness = -1;
    const auto [first, end] = by_source_.equal_range(output.source.name);
    for (auto each = first; each != end; ++each) {
      const auto [saved, field] = each->second;
      const bool has_same_window =
          saved == &leader || (!stream.definition().once() && !field->skips_window &&
                               saved->position.window_start.step == leader.position.window_start.step);
      const int likeness = (field->skips_window ? 0 : 1) * 4 + (saved == &leader ? 2 : 0) +
                           (field->definition.name == output.definition.name ? 1 : 0);
      if (has_same_window && likeness > best_likeness &&
          field->definition.operation == output.definition.operation &&
          field->definition.weight == output.definition.weight && field->sampling == sampling_of(output) &&
          accumulates_same_cells(*saved, stream.definition(), output.source)) {
        best = field;
        best_likeness = likeness;
      }
    }
    return best;
  }

  // Whether the stream can finish the saved stream's window. If it has no statistic of that window's
  // beginning, a shorter window loses less.
  bool can_follow(const SavedStream& saved, Stream& stream) const {
    const proto::StreamClock clock(stream.definition(), context_.calendar, context_.origin,
                                   saved.position.window_start);
    const auto goes_on = [&](const OutputVariable& output) {
      const SavedField* const field = is_statistic(output) ? find(saved, stream, output) : nullptr;
      return field != nullptr && !field->skips_window;
    };
    return clock.is_within_window(context_.now) && (std::ranges::none_of(stream.outputs(), is_statistic) ||
                                                    std::ranges::any_of(stream.outputs(), goes_on));
  }

  // A stream whose name has changed, as it does with its `file`, follows one with the same windows.
  const SavedStream* leader_of(Stream& stream, const SavedStream* own) const {
    if (own != nullptr && can_follow(*own, stream)) {
      return own;
    }
    const proto::StreamDefinition& definition = stream.definition();
    const auto found = std::ranges::find_if(checkpoint_.streams(), [&](const SavedStream& saved) {
      return saved.every == canonical_text(definition.every) &&
             saved.anchored_at_start == definition.anchored_at_start && can_follow(saved, stream) &&
             (own == nullptr || saved.position.window_start.step >= own->position.window_start.step);
    });
    return found != checkpoint_.streams().end() ? &*found : nullptr;
  }

  void restore_windows(Stream& stream, const SavedStream* own) {
    const proto::StreamDefinition& definition = stream.definition();
    const SavedStream* const leader = leader_of(stream, own);
    const proto::Moment start = leader != nullptr ? leader->position.window_start : context_.now;
    StreamPosition position = own != nullptr ? own->position : StreamPosition{.file_start = start};
    position.window_start = start;
    stream.restore(position, own != nullptr ? own->digests : RecordDigests());
    if (leader == nullptr && !stream.starts_between_windows()) {
      context_.warn(concat(definition.place(definition.line), ": ", checkpoint_.description(),
                           " has none of its statistics, so its first window begins at the restart"));
    }
    std::string names;
    for (std::size_t i = 0; start.step < context_.now.step && i < stream.outputs().size(); ++i) {
      OutputVariable& output = stream.outputs()[i];
      if (!is_statistic(output)) {
        continue;
      }
      const SavedField* const field = find(*leader, stream, output);
      if (field != nullptr) {
        go_on(stream, i, *field);
      } else {
        stream.progress()[i].skips_window = true;
        names += concat(names.empty() ? "'" : ", '", output.definition.name, "'");
      }
    }
    if (!names.empty()) {
      context_.warn(concat(
          definition.place(definition.line), ": ", checkpoint_.description(), " has no samples for ", names,
          ", which will be missing in the window that began at ", context_.calendar.format(start.time)));
    }
  }

  // The fields that are stored stay as they are, and only those that were added take a sample.
  void restore_once(Stream& stream, const SavedStream* own) {
    if (own == nullptr || own->every != canonical_text(stream.definition().every)) {
      return;
    }
    StreamPosition position = own->position;
    position.windows = is_unchanged(stream, *own) ? position.windows : 0;
    stream.restore(position, {});
    for (std::size_t i = 0; position.windows == 0 && i < stream.outputs().size(); ++i) {
      const OutputVariable& output = stream.outputs()[i];
      if (const SavedField* field = output.accumulator ? find(*own, stream, output) : nullptr) {
        go_on(stream, i, *field);
        stream.progress()[i].skips_window =
            (field->skips_window || own->position.windows > 0) && !stream.progress()[i].is_new;
      }
    }
  }

  void go_on(Stream& stream, std::size_t index, const SavedField& field) {
    OutputVariable& output = stream.outputs()[index];
    stream.progress()[index].skips_window = field.skips_window;
    if (output.inner) {
      output.inner->clock.begin_window(field.inner_start);
    }
    if (!field.has_samples()) {
      return;
    }
    with_place(stream, output, [&] {
      check_grid(field, output);
      const std::string units = proto::text_of(output.source.attributes, "units");
      if (!field.units.empty() && !units.empty() && units != field.units) {
        proto::fail(ErrorCode::invalid, "it has samples of field '", output.source.name, "' in '",
                    field.units, "', but the model has it in '", units, "'");
      }
      if (field.packing && *field.packing != packing_of(output)) {
        proto::fail(ErrorCode::invalid, "it has samples of field '", output.source.name,
                    "' with another scale_factor or add_offset than the model gives now");
      }
      checkpoint_.read_samples(field, output);
    });
    continued_.insert(&field);
  }

  static void check_grid(const SavedField& field, const OutputVariable& output) {
    if (field.grid != describe_grid(output.model_grid())) {
      proto::fail(ErrorCode::invalid, "it has field '", output.source.name, "' on the grid ", field.grid,
                  ", but the model has it on ", describe_grid(output.model_grid()));
    }
  }

  void with_place(const Stream& stream, const OutputVariable& output,
                  const std::function<void()>& work) const {
    proto::in_context(stream.definition().place(output.definition.line) + ": " + checkpoint_.description(),
                      work);
  }

  const CheckpointReader& checkpoint_;
  const StreamContext& context_;
  std::multimap<std::string, std::pair<const SavedStream*, const SavedField*>> by_source_;
  std::set<const SavedField*> continued_;
};

}  // namespace

void restore_streams(const CheckpointReader& checkpoint, const StreamContext& context,
                     std::deque<Stream>& streams) {
  Restart restart(checkpoint, context);
  for (Stream& stream : streams) {
    restart.restore(stream);
  }
  restart.name_dropped_samples();
}

}  // namespace millrace::client
