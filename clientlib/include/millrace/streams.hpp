// Output streams: the model sends its fields at every step, and a TOML file says what is stored.
//
// Every call but wanted() and time() is collective. Grids, fields and attributes are defined before the first
// advance() or checkpoint().
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/decomposition.hpp"
#include "millrace/values.hpp"

namespace millrace {

namespace detail {
class StreamsState;
}

struct StreamsOptions {
  std::string calendar = "standard";  // one of CF's
  std::string start;                  // "1850-01-01" or "1850-01-01 06:00:00"; the checkpoint's time if empty
  std::map<std::string, std::string> keys;  // for the names in braces in the streams' paths
  std::filesystem::path restart;            // a checkpoint to go on from
};

// A decomposition whose dimensions have names.
class Grid {
 public:
  Grid(std::shared_ptr<detail::StreamsState> streams, std::uint32_t id)
      : streams_(std::move(streams)), id_(id) {}

 private:
  friend class Streams;
  std::shared_ptr<detail::StreamsState> streams_;
  std::uint32_t id_;
};

struct FieldOptions {
  // Marks a missing cell. If it is empty, NaN and netCDF's default do.
  std::optional<double> fill_value;
};

// A field, a static field or a coordinate.
class MILLRACE_API Field {
 public:
  Field(std::shared_ptr<detail::StreamsState> streams, std::uint32_t id)
      : streams_(std::move(streams)), id_(id) {}

  void set_attribute(std::string_view name, const Value& value);

  // Whether any stream uses a send() in this step. It is the same on every rank.
  bool wanted() const;

  // The state at the end of the step, in the layout of the grid's decomposition. At most once in a step. The
  // values may be reused at once.
  void send(Input values);

 private:
  std::shared_ptr<detail::StreamsState> streams_;
  std::uint32_t id_;
};

// Made by Connection::streams(). The destructor is not collective: Connection::finish() closes streams that
// were left open, unless an exception destroyed them.
class MILLRACE_API Streams {
 public:
  explicit Streams(std::shared_ptr<detail::StreamsState> state);
  Streams(Streams&&) noexcept = default;
  Streams& operator=(Streams&&) noexcept = default;
  ~Streams();

  // One name for each dimension of the decomposition, which must not be freed before close().
  Grid grid(const Decomposition& decomposition, const std::vector<std::string>& dimensions);

  Field field(std::string_view name, const Grid& grid, const FieldOptions& options = {});

  // These two copy their values, which go into every file that uses their dimensions. Every rank gives all
  // the values of a coordinate.
  Field static_field(std::string_view name, const Grid& grid, Input values, const FieldOptions& options = {});
  Field coordinate(std::string_view name, const std::vector<std::string>& dimensions, const Extents& shape,
                   Input values);

  // A global attribute of every file.
  void set_attribute(std::string_view name, const Value& value);

  // Stores the windows that ended with the last step, and begins a step of this length. Its end is rounded
  // to a microsecond, and those errors do not add up.
  void advance(double seconds);

  // The time at the end of the present step, as `start` takes it.
  std::string time() const;

  // Ends the step, waits until all records are on storage, and saves the unfinished windows.
  void checkpoint(const std::filesystem::path& path);

  // Ends the step, and waits until all files are closed. Unfinished windows are not stored.
  void close();

  // Not collective. Stores nothing more, not even the present step. Connection::finish() closes the files.
  void abandon();

 private:
  std::shared_ptr<detail::StreamsState> state_;
  int exceptions_at_birth_;
};

}  // namespace millrace
