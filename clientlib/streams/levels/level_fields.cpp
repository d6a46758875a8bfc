#include "clientlib/streams/levels/level_fields.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/model/cf.hpp"

namespace millrace::client {
namespace {

bool has_same_cells(const ModelGrid& a, const ModelGrid& b) {
  return a.dimensions == b.dimensions &&
         &detail::Internal::state_of(a.decomposition) == &detail::Internal::state_of(b.decomposition);
}

// Replaces each word of a text attribute, and removes an attribute of which nothing is left. A word that is
// replaced by nothing takes its key with it, as in "volume: volcello".
void replace_words(std::vector<proto::Attribute>& attributes, std::string_view name,
                   const std::function<std::string(const std::string&)>& replaced) {
  std::string text = proto::text_of(attributes, name);
  for (std::size_t colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    text.insert(colon + 1, " ");
  }
  std::istringstream words(text);
  std::vector<std::string> kept;
  for (std::string word; words >> word;) {
    if (word = replaced(word); !word.empty()) {
      kept.push_back(word);
    } else if (!kept.empty() && kept.back().ends_with(':')) {
      kept.pop_back();
    }
  }
  if (kept.empty()) {
    std::erase_if(attributes, [&](const proto::Attribute& each) { return each.name == name; });
  } else {
    proto::set_attribute(attributes, proto::text_attribute(name, proto::joined(kept, " ")));
  }
}

bool holds_layer_totals(const ModelVariable& field, const proto::StreamVariable& variable,
                        const proto::Levels& levels) {
  const bool is_relabelled =
      field.name == variable.from && proto::find_attribute(variable.attributes, "cell_methods") != nullptr;
  const std::vector<proto::Attribute>& attributes = is_relabelled ? variable.attributes : field.attributes;
  return field.name == levels.thickness || proto::cell_method(attributes, levels.along) == "sum" ||
         proto::cell_method(attributes, levels.name) == "sum";
}

void check_can_move(const ModelVariable& field, const proto::StreamVariable& variable,
                    const proto::Levels& levels, bool is_total) {
  if (proto::quantity_of(field.attributes) == proto::Quantity::classes ||
      proto::quantity_of(variable.attributes) == proto::Quantity::classes) {
    proto::fail(ErrorCode::invalid, "field '", field.name,
                "' holds classes, which have no value between two levels; ", "give it levels = false");
  }
  if (is_total && (levels.method != proto::Levels::Method::conservative || field.packing.offset != 0)) {
    proto::fail(ErrorCode::invalid, "field '", field.name, "' holds its layers' totals (", levels.along,
                ": sum), which need the method conservative and no add_offset");
  }
  if (std::ranges::count(field.dimensions, levels.name) > 0) {
    proto::fail(ErrorCode::exists, "field '", field.name, "' has a dimension '", levels.name,
                "' already; give the levels another `name`");
  }
}

}  // namespace

void rename_levels(std::vector<proto::Attribute>& attributes, const proto::Levels& levels) {
  replace_words(attributes, "cell_methods", [&](const std::string& word) {
    return word == levels.along + ":" ? levels.name + ":" : word;
  });
}

LevelSet::LevelSet(const Columns& columns, const proto::Levels& levels, ModelGrid grid,
                   std::array<const ModelVariable*, 2> inputs, std::string place)
    : columns_(columns),
      map_(levels.method == proto::Levels::Method::conservative ? make_remapping(columns, levels)
                                                                : make_interpolation(columns, levels)),
      grid_(std::move(grid)),
      inputs_(inputs),
      place_(std::move(place)),
      slots_(columns.count() * levels.count()) {}

LevelPositions LevelSet::positions_of(std::size_t input, const std::optional<Sample>& sent) {
  const ModelVariable* const variable = inputs_.at(input);
  std::vector<double>& unpacked = unpacked_.at(input);
  if (sent && sent->values.type == Type::float64 && !variable->packing.packs()) {
    return {.values = static_cast<const double*>(sent->values.data), .missing = sent->fill};
  }
  if (sent || (variable != nullptr && unpacked.empty())) {
    std::vector<double> converted;
    const Sample sample = sent ? *sent : variable->sample_of(variable->stored_values(), converted);
    unpacked.resize(sample.values.count);
    copy_sample(sample, unpacked);
    for (std::size_t i = 0; variable->packing.packs() && i < unpacked.size(); ++i) {
      unpacked[i] = unpacked[i] == proto::gap
                        ? proto::gap
                        : unpacked[i] * variable->packing.scale + variable->packing.offset;
    }
    if (variable->grid == nullptr) {
      unpacked = columns_.spread(unpacked);
    }
  }
  const bool were_floats = sent ? sent->values.type == Type::float32
                                : variable != nullptr && variable->values->type() == Type::float32;
  return {.values = unpacked.data(), .missing = {}, .were_floats = were_floats};
}

void LevelSet::search(const std::array<std::optional<Sample>, 2>& sent) {
  const proto::MaskedExceptions masked;
  map_->search(positions_of(0, sent[0]), positions_of(1, sent[1]));
}

Sample LevelSet::apply(const ModelVariable& member, const Sample& sample) {
  const proto::MaskedExceptions masked;
  map_->apply(sample, member.holds_layer_totals, slots_);
  return {.values = slots_, .fill = {}};
}

const ModelVariable* LevelFields::input(const std::string& name, const proto::Levels& levels,
                                        const ModelVariable& field) const {
  if (name.empty()) {
    return nullptr;
  }
  const ModelVariable* const known = model_.find(name);
  if (known != nullptr && known->grid == nullptr && known->dimensions == std::vector{levels.along}) {
    return known;
  }
  if (known != nullptr && (known->grid == nullptr || !has_same_cells(*known->grid, *field.grid))) {
    proto::fail(ErrorCode::invalid, "'", name, "' cannot give the levels of field '", field.name,
                "', because it is neither on that field's grid nor a coordinate along '", levels.along,
                "' alone; give the field `levels` of its own");
  }
  return &model_.field(name);
}

LevelSet& LevelFields::set_for(const proto::StreamDefinition& stream, const proto::Levels& levels,
                               const ModelVariable& field) {
  const ModelGrid& grid = *field.grid;
  const std::pair key(&grid, levels.name + "/" + canonical_text(levels));
  if (!by_definition_.contains(key)) {
    const std::array inputs{input(levels.by, levels, field), input(levels.thickness, levels, field)};
    check_not_freed(field);
    const auto axis =
        static_cast<std::size_t>(std::ranges::find(grid.dimensions, levels.along) - grid.dimensions.begin());
    const Columns& columns = columns_.try_emplace({&grid, levels.along}, *job_, grid, axis).first->second;
    ModelGrid moved = grid;
    moved.dimensions[axis] = levels.name;
    moved.shape[axis] = levels.count();
    moved.decomposition =
        made_.emplace_back(detail::derived_decomposition(job_, moved.shape, columns.indices(levels.count())));
    by_definition_[key] =
        &sets_.emplace_back(columns, levels, std::move(moved), inputs, stream.place(levels.line));
  }
  return *by_definition_.at(key);
}

ModelVariable LevelFields::on_levels(const ModelVariable& field, const proto::Levels& levels,
                                     const LevelSet& set) const {
  ModelVariable moved = field;
  moved.grid = &set.grid();
  moved.dimensions = set.grid().dimensions;
  moved.original = &field;
  proto::drop_ranges(moved.attributes);
  rename_levels(moved.attributes, levels);
  for (const char* name : {"coordinates", "cell_measures"}) {
    replace_words(moved.attributes, name, [&](const std::string& word) {
      const ModelVariable* const named = model_.find(word);
      return named != nullptr && std::ranges::count(named->dimensions, levels.along) > 0 ? "" : word;
    });
  }
  return moved;
}

const ModelVariable& LevelFields::of(const proto::StreamDefinition& stream,
                                     const proto::StreamVariable& variable, const ModelVariable& field) {
  if (!variable.levels || field.values ||
      std::ranges::count(field.dimensions, stream.levels.at(*variable.levels).along) == 0) {
    return field;
  }
  const proto::Levels& levels = stream.levels[*variable.levels];
  const bool is_total = holds_layer_totals(field, variable, levels);
  stream.at_line(variable.line, [&] { check_can_move(field, variable, levels, is_total); });
  LevelSet& set = *stream.at_line(levels.line, [&] { return &set_for(stream, levels, field); });
  for (const ModelVariable* member : set.members) {
    if (member->original == &field && member->holds_layer_totals == is_total) {
      return *member;
    }
  }
  ModelVariable moved = on_levels(field, levels, set);
  moved.holds_layer_totals = is_total;
  return *set.members.emplace_back(&model_.add_on_other_levels(std::move(moved)));
}

void LevelFields::free() {
  for (Decomposition& decomposition : std::exchange(made_, {})) {
    decomposition.free();
  }
}

}  // namespace millrace::client
