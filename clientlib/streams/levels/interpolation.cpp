// Linear and logarithmic interpolation to other levels.
#include <algorithm>

#include "clientlib/streams/levels/level_map.hpp"

namespace millrace::client {
namespace {

class Interpolation : public LevelMap {
 public:
  Interpolation(const Columns& columns, const proto::Levels& levels)
      : columns_(columns),
        given_(levels.values),
        is_log_(levels.method == proto::Levels::Method::log),
        stencils_(columns.count() * given_.size()),
        is_stale_(columns.count()) {}

  // Where all columns are monotonic a level has one place only, and that is mostly the one of the last step.
  void search(const LevelPositions& by, const LevelPositions& /*thickness*/) override {
    const bool is_first = targets_.empty() || were_floats_ != by.were_floats;
    if (is_first) {
      set_targets(by.were_floats);
    }
    const int direction = is_first ? 0 : columns_.direction(by.values, by.missing);
    std::ranges::fill(is_stale_, direction == 0 ? 1 : 0);
    const bool is_apart = columns_.has_levels_apart();
    const std::size_t outer = is_apart ? targets_.size() : columns_.count();
    const std::size_t inner = is_apart ? columns_.count() : targets_.size();
    for (std::size_t i = 0; direction != 0 && i < outer; ++i) {
      for (std::size_t k = 0; k < inner; ++k) {
        renew(stencils_[i * inner + k], is_apart ? k : i, targets_[is_apart ? i : k], by.values);
      }
    }
    for (std::size_t column = 0; column < columns_.count(); ++column) {
      if (is_stale_[column] != 0) {
        search_column(column, by);
      }
    }
  }

  void apply(const Sample& sample, bool /*is_total*/, std::span<double> slots) override {
    if (sample.values.type == Type::float32) {
      interpolate(static_cast<const float*>(sample.values.data), sample.fill, slots.data());
    } else {
      interpolate(static_cast<const double*>(sample.values.data), sample.fill, slots.data());
    }
  }

 private:
  static constexpr double outside = -1;

  // A level that is exactly one of the model's has that place twice.
  struct Stencil {
    Columns::Place from = 0;
    Columns::Place to = 0;
    double weight = outside;  // of `to`
  };

  // A level of 0.1 is the float that the model has for 0.1, and so not outside a column that ends there.
  void set_targets(bool as_floats) {
    were_floats_ = as_floats;
    targets_ = given_;
    for (double& target : targets_) {
      target = as_floats ? static_cast<float>(target) : target;
    }
    rising_ = targets_;
    std::ranges::sort(rising_);
  }

  double weight_of(double target, double from, double to) const {
    if (!is_log_) {
      return (target - from) / (to - from);
    }
    return from > 0 && to > 0 ? std::log(target / from) / std::log(to / from) : outside;
  }

  void renew(Stencil& stencil, std::size_t column, double target, const double* by) {
    const double from = by[stencil.from];
    const double to = by[stencil.to];
    if (std::min(from, to) < target && target < std::max(from, to) && std::isfinite(to - from)) {
      stencil.weight = weight_of(target, from, to);
    } else if (stencil.from != stencil.to || stencil.weight != 0 || from != target) {
      const std::span<const Columns::Place> places = columns_.places(column);
      const auto [least, most] = std::minmax(by[places.front()], by[places.back()]);
      stencil = {.from = places.front(), .to = places.front()};
      is_stale_[column] |= least <= target && target <= most ? 1 : 0;
    }
  }

  // A level that the column crosses several times takes the first crossing.
  void search_column(std::size_t column, const LevelPositions& by) {
    const std::span<const Columns::Place> places = columns_.places(column);
    const std::size_t count = rising_.size();
    found_.assign(count, {.from = places.front(), .to = places.front()});
    std::size_t first = 0;
    bool follows_value = false;
    for (std::size_t level = 0; level < places.size(); ++level) {
      const Columns::Place to = places[level];
      const Columns::Place from = follows_value ? places[level - 1] : to;
      follows_value = by.has(to);
      if (by.is_fault(to)) {
        found_.assign(count, {.from = to, .to = to, .weight = NAN});
        break;
      }
      if (!follows_value) {
        continue;
      }
      const auto [least, most] = std::minmax(by.values[from], by.values[to]);
      for (; first > 0 && rising_[first - 1] >= least; --first) {
      }
      for (; first < count && rising_[first] < least; ++first) {
      }
      for (std::size_t i = first; i < count && rising_[i] <= most; ++i) {
        if (found_[i].weight == outside) {
          found_[i] = rising_[i] == by.values[to]
                          ? Stencil{.from = to, .to = to, .weight = 0}
                          : Stencil{.from = from,
                                    .to = to,
                                    .weight = weight_of(rising_[i], by.values[from], by.values[to])};
        }
      }
    }
    const bool is_reversed = targets_.front() != rising_.front();
    for (std::size_t i = 0; i < count; ++i) {
      stencils_[columns_.slot(column, is_reversed ? count - 1 - i : i, count)] = found_[i];
    }
  }

  template <class Real>
  void interpolate(const Real* values, Markers markers, double* __restrict slots) const {
    for (std::size_t i = 0; i < stencils_.size(); ++i) {
      const Stencil stencil = stencils_[i];
      const double from = values[stencil.from];
      const double to = values[stencil.to];
      const bool is_gap = (stencil.weight == outside) | is_missing(from, markers) | is_missing(to, markers);
      slots[i] = is_gap ? proto::gap : from + stencil.weight * (to - from);
    }
  }

  const Columns& columns_;
  const std::vector<double>& given_;
  std::vector<double> targets_;  // in the precision of `by`
  std::vector<double> rising_;   // the same, sorted
  bool is_log_;
  bool were_floats_ = false;
  std::vector<Stencil> stencils_;        // by slot
  std::vector<std::uint16_t> is_stale_;  // by column
  std::vector<Stencil> found_;           // for one column, in the order of `rising_`
};

}  // namespace

std::unique_ptr<LevelMap> make_interpolation(const Columns& columns, const proto::Levels& levels) {
  return std::make_unique<Interpolation>(columns, levels);
}

}  // namespace millrace::client
