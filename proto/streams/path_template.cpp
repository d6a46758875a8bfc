#include "proto/streams/path_template.hpp"

#include <algorithm>
#include <array>
#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::string_view date_directives = "YmdjHMSs";
constexpr std::array<int, 8> directive_widths{4, 2, 2, 3, 2, 2, 2, 5};
constexpr std::size_t widest_year = 6;

std::string date_part(char directive, const Calendar& calendar, std::int64_t time) {
  const Date date = calendar.date_of(time);
  const std::int64_t second = date.time_of_day / second_us;
  const std::int64_t day_of_year = (time - calendar.time_of({.year = date.year})) / day_us + 1;
  const std::array<std::int64_t, 8> values{date.year,     date.month,       date.day,    day_of_year,
                                           second / 3600, second / 60 % 60, second % 60, second};
  const std::size_t which = date_directives.find(directive);
  return concat(std::setfill('0'), std::setw(directive_widths.at(which)), values.at(which));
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

// A name counts up to the first unit that it lacks, since the smaller ones come round again.
std::optional<std::int64_t> earliest_time(const Calendar& calendar,
                                          const std::map<char, std::int64_t>& numbers) {
  const auto has = [&](char letter) { return numbers.contains(letter); };
  if (!has('Y')) {
    return std::nullopt;
  }
  const std::int64_t month = has('m') && !has('j') ? std::clamp<std::int64_t>(numbers.at('m'), 1, 12) : 1;
  std::int64_t time =
      calendar.time_of({.year = std::min(numbers.at('Y'), last_year), .month = static_cast<int>(month)});
  if (!has('j') && !(has('m') && has('d'))) {
    return time;
  }
  time += (numbers.at(has('j') ? 'j' : 'd') - 1) * day_us;
  if (has('s')) {
    return time + numbers.at('s') * second_us;
  }
  std::int64_t unit = 3600 * second_us;
  for (const char* letter = "HMS"; has(*letter); ++letter, unit /= 60) {
    time += numbers.at(*letter) * unit;
  }
  return time;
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
  if (name != "start" && name != "end") {
    if (name.empty() || colon != std::string_view::npos) {
      fail(ErrorCode::invalid, "{", inside,
           "} is not {start:FORMAT}, {end:FORMAT}, {field} or the name of a key");
    }
    parts_.push_back({.kind = name == "field" ? Part::Kind::field : Part::Kind::key, .text = name});
    return;
  }
  const Part::Kind kind = name == "start" ? Part::Kind::start : Part::Kind::end;
  std::string_view format = colon == std::string_view::npos ? "%Y-%m-%d" : inside.substr(colon + 1);
  while (!format.empty()) {
    const bool is_directive = format.front() == '%';
    const std::string letter(format.substr(is_directive ? 1 : 0, 1));
    if (is_directive && (letter.empty() || date_directives.find(letter) == std::string_view::npos)) {
      fail(ErrorCode::invalid, "%", letter, " in {", inside,
           "} is not one of %Y, %m, %d, %j, %H, %M, %S and %s");
    }
    parts_.push_back({.kind = is_directive ? kind : Part::Kind::text, .text = letter});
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
  std::vector<std::string> known{"start", "end", "field"};
  if (values.contains("end") && has_end()) {
    fail(ErrorCode::invalid,
         "{end} is the end of the file's last window, so the model's key 'end' needs another name");
  }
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

bool PathTemplate::has_end() const {
  return std::ranges::count(parts_, Part::Kind::end, &Part::kind) > 0;
}

bool PathTemplate::has_directive(Part::Kind kind, char letter) const {
  return std::ranges::any_of(
      parts_, [&](const Part& part) { return part.kind == kind && part.text.front() == letter; });
}

void PathTemplate::check_distinguishes(const Period& split) const {
  constexpr std::string_view needed = "YmdHMS";
  constexpr std::string_view or_else = "Yjjsss";
  constexpr std::array<std::string_view, 6> examples{"%Y",          "%Y-%m",         "%Y-%m-%d",
                                                     "%Y-%m-%d-%H", "%Y-%m-%d-%H%M", "%Y-%m-%d-%H%M%S"};
  const std::size_t count = date_parts_needed(split);
  const auto distinguishes = [&](Part::Kind kind) {
    for (std::size_t part = 0; part < count; ++part) {
      if (!has_directive(kind, needed[part]) && !has_directive(kind, or_else[part])) {
        return false;
      }
    }
    return true;
  };
  if (!distinguishes(Part::Kind::start) && !distinguishes(Part::Kind::end)) {
    fail(ErrorCode::invalid, "with a new file every ", split.text,
         ", two files would get one name; put {start:", examples.at(count - 1), "} into it");
  }
}

std::string PathTemplate::expand(const Calendar& calendar, FileSpan span, std::string_view field) const {
  std::string path;
  for (const Part& part : parts_) {
    if (part.kind == Part::Kind::start || part.kind == Part::Kind::end) {
      path += date_part(part.text.front(), calendar, part.kind == Part::Kind::start ? span.start : span.end);
    } else if (part.kind == Part::Kind::key) {
      path += "{" + part.text + "}";
    } else {
      path += part.kind == Part::Kind::field ? field : part.text;
    }
  }
  return path;
}

std::string PathTemplate::fixed_directory() const {
  std::string text;
  for (auto part = parts_.begin(); part != parts_.end() && part->kind == Part::Kind::text; ++part) {
    text += part->text;
  }
  return text.substr(0, text.rfind('/') + 1);
}

std::string PathTemplate::glob() const {
  std::string pattern;
  std::size_t fixed = fixed_directory().size();
  for (const Part& part : parts_) {
    if (part.kind != Part::Kind::text) {
      pattern += part.kind == Part::Kind::field ? "*" : "[0-9]*";
      continue;
    }
    const std::size_t skipped = std::min(fixed, part.text.size());
    fixed -= skipped;
    for (const char letter : part.text.substr(skipped)) {
      pattern += std::string_view("*?[\\").find(letter) == std::string_view::npos ? "" : "\\";
      pattern += letter;
    }
  }
  return pattern;
}

// Adds to `pieces` the text of each part that it does not have yet. Only a year's width can vary.
bool PathTemplate::divide(std::string_view rest, std::string_view field,
                          std::vector<std::string_view>& pieces) const {
  if (pieces.size() == parts_.size()) {
    return rest.empty();
  }
  const Part& part = parts_[pieces.size()];
  const bool is_number = part.kind == Part::Kind::start || part.kind == Part::Kind::end;
  const std::string_view text = part.kind == Part::Kind::field ? field : part.text;
  const std::size_t least = is_number ? directive_widths.at(date_directives.find(text)) : text.size();
  const std::size_t most = is_number && text == "Y" && !rest.starts_with('0') ? widest_year : least;
  for (std::size_t width = least; width <= std::min(most, rest.size()); ++width) {
    const std::string_view piece = rest.substr(0, width);
    if (is_number ? piece.find_first_not_of("0123456789") != std::string_view::npos : piece != text) {
      return false;
    }
    pieces.push_back(piece);
    if (divide(rest.substr(width), field, pieces)) {
      return true;
    }
    pieces.pop_back();
  }
  return false;
}

bool PathTemplate::matches(std::string_view path, std::string_view field) const {
  std::vector<std::string_view> pieces;
  return divide(path, field, pieces);
}

std::optional<PathTemplate::NamedTime> PathTemplate::time_in(const Calendar& calendar, std::string_view path,
                                                             std::string_view field) const {
  std::vector<std::string_view> pieces;
  divide(path, field, pieces);
  for (const Part::Kind kind : {Part::Kind::start, Part::Kind::end}) {
    std::map<char, std::int64_t> numbers;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      if (parts_[i].kind == kind) {
        numbers[parts_[i].text.front()] = std::stoll(std::string(pieces[i]));
      }
    }
    if (const std::optional<std::int64_t> time = earliest_time(calendar, numbers)) {
      return NamedTime{.time = *time, .is_end = kind == Part::Kind::end};
    }
  }
  return std::nullopt;
}

std::string PathTemplate::with_end(const Calendar& calendar, std::string_view path, std::string_view field,
                                   std::int64_t end) const {
  std::vector<std::string_view> pieces;
  divide(path, field, pieces);
  std::string changed;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    changed += parts_[i].kind == Part::Kind::end ? date_part(parts_[i].text.front(), calendar, end)
                                                 : std::string(pieces[i]);
  }
  return changed;
}

}  // namespace millrace::proto
