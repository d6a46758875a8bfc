#include "proto/streams/stream_clock.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "proto/streams/path_template.hpp"

namespace millrace::proto {

Moment after_step(Moment now, StepLength length) {
  const double remainder = now.remainder + length.remainder;
  const std::int64_t carried = std::max<std::int64_t>(std::llround(remainder), 1 - length.microseconds);
  return {.time = now.time + length.microseconds + carried,
          .step = now.step + 1,
          .remainder = remainder - static_cast<double>(carried)};
}

StreamClock::StreamClock(const StreamDefinition& stream, Calendar calendar, std::int64_t origin, Moment start)
    : stream_(&stream), calendar_(calendar), origin_(origin) {
  begin_window(start);
  begin_file(start);
}

void StreamClock::begin_window(Moment start) {
  window_start_ = start;
  window_end_ = first_boundary_after(stream_->every, start);
}

// The path tells apart files that begin a whole period apart. A file that begins between two boundaries is
// shorter, so it takes in the next period if that would get the same name.
void StreamClock::begin_file(Moment start) {
  const Period split = stream_->split.value_or(Period{});
  file_start_ = start;
  file_end_ = first_boundary_after(split, start);
  if (split.unit == Period::Unit::months || split.unit == Period::Unit::microseconds) {
    const PathTemplate names(stream_->file);
    const std::int64_t next_end = first_boundary_after(split, {.time = file_end_});
    if (names.expand(calendar_, {.start = start.time, .end = file_end_}, "") ==
        names.expand(calendar_, {.start = file_end_, .end = next_end}, "")) {
      file_end_ = next_end;
    }
  }
}

std::optional<std::int64_t> StreamClock::planned_file_end() const {
  if (!stream_->split || stream_->split->unit == Period::Unit::steps ||
      stream_->every.unit == Period::Unit::steps) {
    return std::nullopt;
  }
  return first_boundary_after(stream_->every, {.time = file_end_ - 1});
}

bool StreamClock::is_within_window(Moment now) const {
  return position(stream_->every, now) < window_end_;
}

bool StreamClock::is_calendar_boundary(std::int64_t time) const {
  return !stream_->anchored_at_start && stream_->every.unit != Period::Unit::steps &&
         (time == 0 || first_boundary_after(stream_->every, {.time = time - 1}) == time);
}

// Every boundary is counted from the anchor and not from the one before, so that a short month does not shift
// the later ones.
std::int64_t StreamClock::first_boundary_after(const Period& period, Moment moment) const {
  if (period.unit == Period::Unit::once) {
    return INT64_MAX;
  }
  if (period.unit == Period::Unit::months) {
    const std::int64_t anchor = stream_->anchored_at_start ? origin_ : 0;
    const Date from = calendar_.date_of(anchor);
    const Date to = calendar_.date_of(moment.time);
    const std::int64_t months =
        ((to.year - from.year) * 12 + to.month - from.month) / period.count * period.count;
    const std::int64_t boundary = calendar_.add_months(anchor, months);
    return boundary > moment.time ? boundary : calendar_.add_months(anchor, months + period.count);
  }
  std::int64_t anchor = 0;
  if (period.unit == Period::Unit::microseconds) {
    anchor = stream_->anchored_at_start ? origin_ : calendar_.time_of({.year = 1});
  }
  const std::int64_t at = position(period, moment);
  return at + period.count - ((at - anchor) % period.count + period.count) % period.count;
}

void StreamClock::check_step(Moment now, Moment next) const {
  if (position(stream_->every, next) > window_end_) {
    fail(ErrorCode::invalid, stream_->place(stream_->every_line), ": a step of ", std::setprecision(15),
         static_cast<double>(next.time - now.time) / second_us, " s cannot meet every = \"",
         stream_->every.text, "\": it passes from ", calendar_.format(now.time), " over the window's end at ",
         calendar_.format(window_end_));
  }
}

bool StreamClock::is_within_file(std::int64_t time) const {
  return stream_->split && !stream_->anchored_at_start && stream_->split->unit != Period::Unit::steps &&
         time > 0 && first_boundary_after(*stream_->split, {.time = time - 1}) != time;
}

}  // namespace millrace::proto
