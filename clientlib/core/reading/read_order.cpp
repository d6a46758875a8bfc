#include "clientlib/core/reading/read_order.hpp"

#include <algorithm>
#include <utility>

namespace millrace::client {
namespace {

using proto::VariableId;

constexpr std::uint64_t small_record_bytes = 16U << 10;

// These bound the time and the memory that guessing takes, whatever the size of the file.
constexpr std::uint64_t most_steps = 4096;
constexpr std::uint64_t most_swept = 1U << 18;
constexpr std::uint64_t most_remembered_records = 1U << 14;

VariableId id_of(std::int64_t variable) {
  return static_cast<VariableId>(variable);
}

}  // namespace

ReadOrder::ReadOrder(const proto::Schema& schema) : variables_(schema.variables().size()) {
  for (std::int64_t number = 0; number < std::ssize(variables_); ++number) {
    set_records(schema, id_of(number), schema.has_records(id_of(number)));
  }
}

void ReadOrder::set_records(const proto::Schema& schema, VariableId id, bool has_records) {
  const proto::Variable& known = schema[id];
  Variable& variable = variables_[index_of(id)];
  double bytes = size_of(known.type);
  for (const proto::DimensionId dimension : std::span(known.dimensions).subspan(has_records ? 1 : 0)) {
    bytes *= static_cast<double>(schema[dimension].length);
  }
  variable.has_records = has_records;
  variable.small = bytes <= small_record_bytes;
  variable.records = has_records ? static_cast<std::int64_t>(schema[known.dimensions.front()].length) : 1;
  most_records_ = std::max<std::uint64_t>(most_records_, variable.records);
}

std::optional<RecordId> ReadOrder::record_at(Place place) const {
  const Variable& variable = variables_[place.variable];
  const std::int64_t record = variable.has_records ? place.record : 0;
  if (record < 0 || record >= variable.records || !variable.readable) {
    return std::nullopt;
  }
  return RecordId{.variable = id_of(place.variable), .record = static_cast<std::uint64_t>(record)};
}

// With `wrap`, the last variable is followed by the first of the next record. A variable without records
// is expected only once.
std::optional<ReadOrder::Place> ReadOrder::next_variable(Place place, bool wrap) const {
  const std::int64_t variables = std::ssize(variables_);
  for (std::int64_t left = variables; left > 0; --left) {
    place.variable += variable_step_;
    if (place.variable < 0 || place.variable == variables) {
      if (!wrap) {
        break;
      }
      place = {.variable = (place.variable + variables) % variables, .record = place.record + variable_step_};
    }
    if (record_at(place) && (has_records(place.variable) || variables_[place.variable].was_read.empty())) {
      return place;
    }
  }
  return std::nullopt;
}

std::optional<ReadOrder::Place> ReadOrder::after(Place place) const {
  if (record_step_ != 0) {
    const Place next{.variable = place.variable, .record = place.record + record_step_};
    const bool goes_on = has_records(place.variable) && place.record != last_record_ && record_at(next);
    return goes_on ? next : next_variable({.variable = place.variable, .record = first_record_}, false);
  }
  if (const std::optional<Place> step = variables_[place.variable].step) {
    const Place next{.variable = step->variable, .record = place.record + step->record};
    return record_at(next) ? std::optional(next) : std::nullopt;
  }
  return next_variable(place, true);
}

void ReadOrder::learn(Place from, Place to) {
  mispredictions_ = after(from) == to ? 0 : mispredictions_ + 1;
  since_new_record_ = to.record == from.record ? since_new_record_ + 1 : 0;
  variables_[from.variable].step = {.variable = to.variable, .record = to.record - from.record};
  if (to.variable == from.variable) {
    if (const std::int64_t step = to.record - from.record; step != record_step_) {
      record_step_ = step;
      first_record_ = from.record;
      last_record_.reset();
    }
    return;
  }
  if (record_step_ != 0 && to.record == first_record_) {
    last_record_ = has_records(from.variable) ? from.record : last_record_;
  } else {
    record_step_ = 0;
  }
  if (record_step_ != 0 || to.record == from.record) {
    variable_step_ = to.variable < from.variable ? -1 : 1;
  }
}

void ReadOrder::note(RecordId read) {
  Place place{.variable = static_cast<std::int64_t>(index_of(read.variable)),
              .record = static_cast<std::int64_t>(read.record)};
  if (last_ && !has_records(place.variable)) {
    place.record = record_step_ != 0 ? first_record_ : last_->record;
  }
  if (last_) {
    learn(*last_, place);
  }
  last_ = place;
  if (std::vector<bool>& marks = variables_[place.variable].was_read; read.record < most_remembered_records) {
    marks.resize(std::max<std::size_t>(marks.size(), read.record + 1));
    marks[read.record] = true;
  }
}

void ReadOrder::set_readable(VariableId variable, bool readable) {
  const bool was_readable = std::exchange(variables_[index_of(variable)].readable, readable);
  if (readable && !was_readable) {
    of_record_ = {};
    of_file_ = {};
  }
}

void ReadOrder::sweep(Sweep& sweep, std::uint64_t records, const std::function<bool(RecordId)>& accept) {
  const std::uint64_t variables = variables_.size();
  const std::uint64_t places = std::min(variables * records, std::max(variables, most_swept));
  for (; sweep.next < 2 * places; ++sweep.next) {
    const std::uint64_t place = sweep.next % places;
    const std::uint64_t record =
        records > 1 ? (sweep.first_record + place / variables) % records : sweep.first_record;
    const std::optional<RecordId> id = record_at({.variable = static_cast<std::int64_t>(place % variables),
                                                  .record = static_cast<std::int64_t>(record)});
    if (!id) {
      continue;
    }
    const std::vector<bool>& marks = variables_[index_of(id->variable)].was_read;
    const bool has_its_turn = variables_[index_of(id->variable)].small == (sweep.next < places);
    if (has_its_turn && (id->record >= marks.size() || !marks[id->record]) && !accept(*id)) {
      return;
    }
  }
}

// Variables without records would come round for ever, once no other is left.
void ReadOrder::follow_order(Place last, const std::function<bool(RecordId)>& accept) const {
  std::optional<std::int64_t> first_without_records;  // since the last variable that has some
  std::optional<Place> place = after(last);
  for (std::uint64_t steps = 0; place && place != last && steps < most_steps; ++steps) {
    if (place->variable == first_without_records || !accept(record_at(*place).value())) {
      return;
    }
    first_without_records = has_records(place->variable)
                                ? std::nullopt
                                : std::optional(first_without_records.value_or(place->variable));
    place = after(*place);
  }
}

void ReadOrder::foresee(const std::function<bool(RecordId)>& accept) {
  if (!last_) {
    return;
  }
  if (is_regular()) {
    follow_order(*last_, accept);
  } else if (since_new_record_ >= 3) {
    of_record_ = of_record_.first_record == last_->record ? of_record_ : Sweep{.first_record = last_->record};
    sweep(of_record_, 1, accept);
  } else {
    of_file_ = of_file_.first_record >= 0 ? of_file_ : Sweep{.first_record = last_->record};
    sweep(of_file_, most_records_, accept);
  }
}

}  // namespace millrace::client
