// What a stream file says. The server reads the file, and sends this to the ranks.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "millrace/types.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/schema.hpp"
#include "proto/streams/period.hpp"

namespace millrace::proto {

enum class Operation : std::uint8_t { instant, mean, minimum, maximum, sum, variance, standard_deviation };

std::string_view name_of(Operation operation);
Operation parse_operation(std::string_view text);

constexpr bool measures_spread(Operation operation) {
  return operation == Operation::variance || operation == Operation::standard_deviation;
}

// Other levels than the model's, to which each sample is brought before the statistic.
struct Levels {
  enum class Method : std::uint8_t { linear, log, conservative };

  std::string along;      // the model's vertical dimension
  std::string by;         // the model's field in which `values` are given; empty for depth by `thickness`
  std::string thickness;  // only for conservative
  std::string name;       // of the new dimension and its coordinate
  Method method = Method::linear;
  std::vector<double> values;  // strictly monotonic; for conservative, the edges of the layers
  std::vector<Attribute> attributes;
  std::uint32_t line = 0;

  std::size_t count() const { return values.size() - (method == Method::conservative ? 1 : 0); }
};

constexpr std::array<std::string_view, 3> level_method_names{"linear", "log", "conservative"};

// The shorter statistic whose results are the samples of a field's own.
struct InnerStatistic {
  Operation operation = Operation::mean;
  Period every;
};

// A scalar coordinate. `value` has its name, and one double or a text.
struct ScalarCoordinate {
  Attribute value;
  std::vector<Attribute> attributes;

  bool operator==(const ScalarCoordinate&) const = default;
};

// In degrees, with both ends. West is not greater than east.
struct GeographicBox {
  double south = -90;
  double north = 90;
  double west = 0;
  double east = 360;
  bool limits_longitude = false;
};

struct Point {
  std::string name;
  double latitude = 0;
  double longitude = 0;
};

// One entry of `fields`, with the stream's defaults filled in.
struct StreamVariable {
  std::string name;
  std::string from;    // the model's field
  std::string weight;  // another of them, or empty
  Operation operation = Operation::mean;
  std::optional<Type> type;
  int keep_bits = 0;
  std::optional<std::uint32_t> levels;  // among the stream's; they apply if the field has their dimension
  std::optional<InnerStatistic> of;
  std::vector<ScalarCoordinate> scalars;
  std::vector<Attribute> attributes;
  bool optional = false;
  std::uint32_t line = 0;

  // The operation that takes the model's samples and their weights.
  Operation first_operation() const { return of ? of->operation : operation; }
};

// The indices [begin, end) of one dimension.
struct RegionRange {
  std::string dimension;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint32_t line = 0;
};

struct StreamDefinition {
  std::string name;
  std::string file;
  Period every;
  std::optional<Period> split;
  bool anchored_at_start = false;
  bool initial = false;
  std::vector<StreamVariable> variables;
  Format format = Format::netcdf4;
  Compression compression;
  double min_valid = 0;
  std::string regrid;
  double min_area = 0;
  std::vector<RegionRange> region;
  std::vector<Levels> levels;
  std::optional<GeographicBox> box;
  std::vector<Point> points;
  std::vector<Attribute> attributes;
  std::optional<std::vector<std::string>> static_fields;  // all of them, if it is empty

  // For messages: the stream file, and the lines of [[stream]] and of some of its keys.
  std::string source;
  std::uint32_t line = 0;
  std::uint32_t file_line = 0;
  std::uint32_t every_line = 0;
  std::uint32_t regrid_line = 0;
  std::uint32_t place_line = 0;  // of `box` or `points`
  std::uint32_t static_line = 0;

  bool once() const { return every.unit == Period::Unit::once; }
  bool has_place() const { return box || !points.empty(); }

  // As much of a stream as a StreamClock needs to follow the windows of the field's `of`.
  StreamDefinition inner_windows(const StreamVariable& variable) const;

  std::string place(std::uint32_t at) const;  // "output.toml, line 7: stream 'monthly'"
  std::string as_user_of_path() const;        // for TakenPaths

  // Runs `work`, and puts the place before any Error that it throws.
  template <class Work>
  decltype(auto) at_line(std::uint32_t at, Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw within(place(at), error);
    }
  }
};

// All that the stream stores, as text that does not depend on how the file is laid out or spelt. Checkpoints
// hold this text, so a key that is added later must appear in it only when it is not at its default.
std::string canonical_text(const StreamDefinition& stream);
std::string canonical_text(const Period& period);
std::string canonical_text(const Levels& levels);  // only what decides the values on them

// The box or the points in one line; or nothing.
std::string describe_place(const StreamDefinition& stream);

}  // namespace millrace::proto
