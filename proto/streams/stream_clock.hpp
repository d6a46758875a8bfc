// When a stream's windows and files begin and end. A window is the time (start, end] that one record covers.
#pragma once

#include <cstdint>

#include "proto/streams/calendar.hpp"
#include "proto/streams/stream_definition.hpp"

namespace millrace::proto {

// The end of one of the model's steps. Steps are counted from the first run's start.
struct Moment {
  std::int64_t time = 0;
  std::int64_t step = 0;
  double remainder = 0;  // the part of a microsecond by which `time` was rounded down
};

// The end of the next step. Times are rounded, and not steps, so that the errors do not add up.
Moment after_step(Moment now, StepLength length);

class StreamClock {
 public:
  // `origin` is the first run's start. The first window and the first file begin at `start`.
  StreamClock(const StreamDefinition& stream, Calendar calendar, std::int64_t origin, Moment start);

  Moment window_start() const { return window_start_; }
  Moment file_start() const { return file_start_; }  // the start of the file's first window

  // A step number if `every` counts steps, and otherwise a time.
  std::int64_t window_end() const { return window_end_; }

  bool window_ends(Moment now) const { return position(stream_->every, now) == window_end_; }

  bool is_within_window(Moment now) const;  // the window has not ended by then

  // Whether a window ends at this time wherever the first run started.
  bool is_calendar_boundary(std::int64_t time) const;

  // Whether this time lies between two boundaries of `split` wherever the first run started.
  bool is_within_file(std::int64_t time) const;

  // When the file's last window will end, unless that depends on the steps or on the length of the run.
  std::optional<std::int64_t> planned_file_end() const;

  // Whether the window that ends now is its file's last.
  bool file_ends(Moment now) const { return stream_->split && position(*stream_->split, now) >= file_end_; }

  // Throws if the step from `now` to `next` passes over the window's end.
  void check_step(Moment now, Moment next) const;

  void begin_window(Moment start);
  void begin_file(Moment start);

 private:
  static std::int64_t position(const Period& period, Moment moment) {
    return period.unit == Period::Unit::steps ? moment.step : moment.time;
  }

  std::int64_t first_boundary_after(const Period& period, Moment moment) const;

  const StreamDefinition* stream_;
  Calendar calendar_;
  std::int64_t origin_;
  Moment window_start_;
  Moment file_start_;
  std::int64_t window_end_ = 0;
  std::int64_t file_end_ = 0;
};

}  // namespace millrace::proto
