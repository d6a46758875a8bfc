// Conservative remapping to other layers. Each of the model's layers is constant, and is shared out among the
// new ones that it overlaps.
#include <algorithm>

#include "clientlib/streams/levels/level_map.hpp"

namespace millrace::client {
namespace {

class Remapping : public LevelMap {
 public:
  Remapping(const Columns& columns, const proto::Levels& levels)
      : columns_(columns),
        edges_(levels.values),
        is_reversed_(edges_.front() > edges_.back()),
        is_by_depth_(levels.by.empty()) {
    std::ranges::sort(edges_);
  }

  void search(const LevelPositions& by, const LevelPositions& thickness) override {
    overlaps_.clear();
    ends_.clear();
    empty_totals_.clear();
    for (std::size_t column = 0; column < columns_.count(); ++column) {
      layers_.clear();
      bool has_fault = false;
      for (const Columns::Place place : columns_.places(column)) {
        has_fault = has_fault || thickness.is_fault(place) || (!is_by_depth_ && by.is_fault(place));
        if (thickness.has(place) && (is_by_depth_ || by.has(place))) {
          layers_.push_back({.place = place, .thickness = std::max(thickness.values[place], 0.0)});
        }
      }
      is_by_depth_ ? stack_layers() : centre_layers(by.values);
      std::size_t target = 0;
      for (const Layer& layer : layers_) {
        share_out(layer, target);
      }
      ends_.push_back(overlaps_.size());
      empty_totals_.push_back(has_fault ? NAN : layers_.empty() ? proto::gap : 0);
    }
  }

  void apply(const Sample& sample, bool is_total, std::span<double> slots) override {
    if (sample.values.type == Type::float32) {
      remap(static_cast<const float*>(sample.values.data), sample.fill, is_total, slots);
    } else {
      remap(static_cast<const double*>(sample.values.data), sample.fill, is_total, slots);
    }
  }

 private:
  struct Layer {
    Columns::Place place = 0;
    double thickness = 0;
    double least = 0;  // its span in the units of the edges
    double most = 0;
  };

  struct Overlap {
    Columns::Place place = 0;
    std::uint32_t target = 0;  // in the order of `edges_`
    double fraction = 0;       // of the model's layer
    double thickness = 0;
  };

  std::size_t targets() const { return edges_.size() - 1; }

  void stack_layers() {
    double depth = 0;
    for (Layer& layer : layers_) {
      layer.least = depth;
      depth += layer.thickness;
      layer.most = depth;
    }
  }

  // A layer spans the same distance on both sides of its value. That is half the way to the nearer of its
  // neighbours' values, and nothing if it does not lie between them. Layers without thickness are no
  // neighbours.
  void centre_layers(const double* by) {
    const Layer* above = nullptr;
    for (auto layer = layers_.begin(); layer != layers_.end(); ++layer) {
      const double value = by[layer->place];
      double reach = 0;
      if (layer->thickness > 0) {
        const auto below =
            std::find_if(layer + 1, layers_.end(), [](const Layer& each) { return each.thickness > 0; });
        const double up = above == nullptr ? 0 : value - by[above->place];
        const double down = below == layers_.end() ? 0 : by[below->place] - value;
        reach = up * down > 0 ? std::min(std::abs(up), std::abs(down)) / 2 : 0;
        above = &*layer;
      }
      layer->least = value - reach;
      layer->most = value + reach;
    }
  }

  // The search starts at `target`, and leaves it at the first that the layer overlaps.
  void share_out(const Layer& layer, std::size_t& target) {
    if (layer.most < edges_.front() || layer.least > edges_.back()) {
      return;
    }
    for (; target > 0 && edges_[target] > layer.least; --target) {
    }
    for (; target + 1 < targets() && edges_[target + 1] <= layer.least; ++target) {
    }
    const double span = layer.most - layer.least;
    for (std::size_t i = target; i < targets() && (i == target || edges_[i] < layer.most); ++i) {
      const double fraction =
          span > 0 ? (std::min(layer.most, edges_[i + 1]) - std::max(layer.least, edges_[i])) / span : 1;
      if (fraction > 0) {
        overlaps_.push_back({.place = layer.place,
                             .target = static_cast<std::uint32_t>(i),
                             .fraction = fraction,
                             .thickness = fraction * layer.thickness});
      }
    }
  }

  // An empty layer has no mean. Its total is 0, which a mean over time must count, unless the column has no
  // value.
  template <class Real>
  void remap(const Real* values, const Markers& markers, bool is_total, std::span<double> slots) {
    std::vector<double> sums(targets());
    std::vector<double> weights(targets());
    for (std::size_t column = 0, next = 0; column < columns_.count(); ++column) {
      std::ranges::fill(sums, 0);
      std::ranges::fill(weights, 0);
      const bool has_value = std::ranges::any_of(
          columns_.places(column), [&](Columns::Place place) { return !is_missing(values[place], markers); });
      const double empty = empty_totals_[column];
      for (; next < ends_[column]; ++next) {
        const Overlap& overlap = overlaps_[next];
        const double value = values[overlap.place];
        const double weight = is_total ? overlap.fraction : overlap.thickness;
        if (weight > 0 && !is_missing(value, markers)) {
          sums[overlap.target] += weight * value;
          weights[overlap.target] += weight;
        }
      }
      for (std::size_t i = 0; i < targets(); ++i) {
        const double total = has_value && empty == 0 ? sums[i] : proto::gap;
        const double mean = weights[i] > 0 ? sums[i] / weights[i] : proto::gap;
        slots[columns_.slot(column, is_reversed_ ? targets() - 1 - i : i, targets())] = std::isnan(empty)
                                                                                            ? empty
                                                                                        : is_total ? total
                                                                                                   : mean;
      }
    }
  }

  const Columns& columns_;
  std::vector<double> edges_;  // sorted
  bool is_reversed_;
  bool is_by_depth_;
  std::vector<Layer> layers_;         // of one column
  std::vector<Overlap> overlaps_;     // of one column after another
  std::vector<std::size_t> ends_;     // of each column's overlaps
  std::vector<double> empty_totals_;  // by column: 0, proto::gap if it has no layer, or NaN if it has a fault
};

}  // namespace

std::unique_ptr<LevelMap> make_remapping(const Columns& columns, const proto::Levels& levels) {
  return std::make_unique<Remapping>(columns, levels);
}

}  // namespace millrace::client
