#include "proto/streams/path_template.hpp"

#include <algorithm>
#include <array>
#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::string_view date_directives = "YmdjHMSs";

std::string date_part(char directive, const Calendar& calendar, std::int64_t time) {
  const Date date = calendar.date_of(time);
  const std::int64_t second = date.time_of_day / second_us;
  const std::int64_t day_of_year = (time - calendar.time_of({.year = date.year})) / day_us + 1;
  const std::array<std::int64_t, 8> values{date.year,     date.month,       date.day,    day_of_year,
                                           second / 3600, second / 60 % 60, second % 60, second};
  constexpr std::array<int, 8> widths{4, 2, 2, 3, 2, 2, 2, 5};
  const std::size_t which = date_directives.find(directive);
  return concat(std::setfill('0'), std::setw(widths.at(which)), values.at(which));
}

// How many of year, month, day, hour, minute and second differ between the starts of successive files.
std::size_t date_parts_needed(const Period& split) {
  if (split.unit == Period::Unit::months) {
    return split.count >= 12 ? 1 : 2;
  }
  if (split.unit == Period::Unit::steps) {
    return 1;  // the length of a step is not known yet
  }
  constexpr std::array<std::int64_t, 5> longest{366 * day_us, 31 * day_us, day_us, 3600 * second_us,
                                                60 * second_us};
  return 1 + std::ranges::count_if(longest, [&](std::int64_t length) { return split.count < length; });
}

}  // namespace

PathTemplate::PathTemplate(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t brace = rest.find_first_of("{}");
    const std::size_t closing = rest.find_first_of("{}", 1);
    if (brace != 0) {
      parts_.push_back({.text = std::string(rest.substr(0, brace))});
      rest.remove_prefix(parts_.back().text.size());
    } else if (rest.starts_with("{{") || rest.starts_with("}}")) {
      parts_.push_back({.text = std::string(1, rest.front())});
      rest.remove_prefix(2);
    } else if (rest.front() == '{' && closing != std::string_view::npos && rest[closing] == '}') {
      add_placeholder(rest.substr(1, closing - 1));
      rest.remove_prefix(closing + 1);
    } else {
      fail(ErrorCode::invalid, "'", text, "' has a brace without its partner; double a brace to keep it");
    }
  }
}

void PathTemplate::add_placeholder(std::string_view inside) {
  const std::size_t colon = inside.find(':');
  const std::string name(trimmed(inside.substr(0, colon)));
  if (name != "start") {
    if (name.empty() || colon != std::string_view::npos) {
      fail(ErrorCode::invalid, "{", inside, "} is not {start:FORMAT}, {field} or the name of a key");
    }
    parts_.push_back({.kind = name == "field" ? Part::Kind::field : Part::Kind::key, .text = name});
    return;
  }
  std::string_view format = colon == std::string_view::npos ? "%Y-%m-%d" : inside.substr(colon + 1);
  while (!format.empty()) {
    const bool is_directive = format.front() == '%';
    const std::string letter(format.substr(is_directive ? 1 : 0, 1));
    if (is_directive && (letter.empty() || date_directives.find(letter) == std::string_view::npos)) {
      fail(ErrorCode::invalid, "%", letter, " in {", inside,
           "} is not one of %Y, %m, %d, %j, %H, %M, %S and %s");
    }
    parts_.push_back({.kind = is_directive ? Part::Kind::directive : Part::Kind::text, .text = letter});
    format.remove_prefix(is_directive ? 2 : 1);
  }
}

std::vector<std::string> PathTemplate::keys() const {
  std::vector<std::string> names;
  for (const Part& part : parts_) {
    if (part.kind == Part::Kind::key) {
      names.push_back(part.text);
    }
  }
  return names;
}

void PathTemplate::set_keys(const std::map<std::string, std::string>& values) {
  std::vector<std::string> known{"start", "field"};
  for (const auto& [name, value] : values) {
    known.push_back(name);
  }
  for (Part& part : parts_) {
    if (part.kind != Part::Kind::key) {
      continue;
    }
    if (!values.contains(part.text)) {
      fail(ErrorCode::not_found, "the model gives no key '", part.text, "'", suggest(part.text, known));
    }
    part = {.text = values.at(part.text)};
  }
}

bool PathTemplate::has_field() const {
  return std::ranges::count(parts_, Part::Kind::field, &Part::kind) > 0;
}

bool PathTemplate::has_directive(char letter) const {
  return std::ranges::any_of(parts_, [&](const Part& part) {
    return part.kind == Part::Kind::directive && part.text.front() == letter;
  });
}

void PathTemplate::check_distinguishes(const Period& split) const {
  constexpr std::string_view needed = "YmdHMS";
  constexpr std::string_view or_else = "Yjjsss";
  constexpr std::array<std::string_view, 6> examples{"%Y",          "%Y-%m",         "%Y-%m-%d",
                                                     "%Y-%m-%d-%H", "%Y-%m-%d-%H%M", "%Y-%m-%d-%H%M%S"};
  const std::size_t count = date_parts_needed(split);
  for (std::size_t part = 0; part < count; ++part) {
    if (!has_directive(needed[part]) && !has_directive(or_else[part])) {
      fail(ErrorCode::invalid, "with a new file every ", split.text,
           ", two files would get one name; put {start:", examples.at(count - 1), "} into it");
    }
  }
}

std::string PathTemplate::expand(const Calendar& calendar, std::int64_t start, std::string_view field) const {
  std::string path;
  for (const Part& part : parts_) {
    if (part.kind == Part::Kind::directive) {
      path += date_part(part.text.front(), calendar, start);
    } else if (part.kind == Part::Kind::key) {
      path += "{" + part.text + "}";
    } else {
      path += part.kind == Part::Kind::field ? field : part.text;
    }
  }
  return path;
}

std::string PathTemplate::fixed_part() const {
  std::string text;
  for (auto part = parts_.begin(); part != parts_.end() && part->kind == Part::Kind::text; ++part) {
    text += part->text;
  }
  return text;
}

}  // namespace millrace::proto
