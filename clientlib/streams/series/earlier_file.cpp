#include "clientlib/streams/series/earlier_file.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "clientlib/core/internal.hpp"
#include "clientlib/streams/contents/file_contents.hpp"
#include "clientlib/streams/series/unsampled_records.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/missing.hpp"

namespace millrace::client {
namespace {

using detail::Internal;
using proto::concat;
using proto::text_of;

// The last method along time, which is the stream's own, and its weight: "time: mean (weighted by h)".
std::string time_method_of(const proto::Variable& variable) {
  const std::string methods = text_of(variable.attributes, "cell_methods");
  const std::size_t place = methods.rfind("time:");
  if (place == std::string::npos) {
    return {};
  }
  std::istringstream words(methods.substr(place));
  std::string method = ":";
  while (words && method.ends_with(':')) {
    words >> method;
  }
  const std::size_t weight = methods.find("weighted by ", place);
  return "time: " + method +
         (weight == std::string::npos
              ? ""
              : " (" + methods.substr(weight, methods.find(')', weight) - weight) + ")");
}

std::string shape_in_words(const proto::Schema& schema, const proto::Variable& variable) {
  const auto spell = [&](proto::DimensionId id) {
    return schema[id].name + (schema[id].unlimited ? "" : concat("=", schema[id].length));
  };
  return "(" + proto::joined(variable.dimensions, ", ", spell) + ")";
}

// What two definitions of a variable must share for their values to belong together.
std::string meaning_of(const proto::Schema& schema, proto::VariableId id) {
  const proto::Variable& variable = schema[id];
  std::string text = concat(proto::name_of(variable.type), " ", shape_in_words(schema, variable));
  if (const std::string method = time_method_of(variable); schema.has_records(id) && !method.empty()) {
    text += " with '" + method + "'";
  }
  for (const char* attribute : {"units", "calendar", "bounds", "original_name", samples_attribute.data()}) {
    const std::string value = text_of(variable.attributes, attribute);
    const bool counts = schema.has_records(id) || std::string_view(attribute) != "bounds";
    text += value.empty() || !counts ? "" : concat(" with ", attribute, " '", value, "'");
  }
  return text;
}

// Readers would mask or mislabel new values under an old one of these.
std::string changed_value_attribute(const proto::Variable& existing, const proto::Variable& wanted) {
  for (const char* name :
       {"valid_range", "valid_min", "valid_max", "flag_values", "flag_masks", "flag_meanings"}) {
    const proto::Attribute* const old = proto::find_attribute(existing.attributes, name);
    const proto::Attribute* const now = proto::find_attribute(wanted.attributes, name);
    if (old != nullptr && now != nullptr &&
        (text_of(existing.attributes, name) != text_of(wanted.attributes, name) ||
         proto::numbers_of(existing.attributes, name) != proto::numbers_of(wanted.attributes, name))) {
      return name;
    }
  }
  return {};
}

std::string global_text(const proto::Schema& schema, std::string_view name) {
  return text_of(schema[proto::GroupId::root].attributes, name);
}

// The file may count from another start, and even in another calendar.
void read_records(const StreamContext& context, const File& file, EarlierFile& earlier) {
  constexpr std::string_view since = "seconds since ";
  const Variable time = file.variable("time");
  const std::string units = time.attribute("units").text();
  if (!units.starts_with(since)) {
    proto::fail(ErrorCode::bad_file, "its times are not in seconds");
  }
  const proto::Calendar calendar(time.attribute("calendar").text());
  const std::int64_t origin = calendar.parse(units.substr(since.size()));
  const auto converted = [&](double seconds) {
    if (!(seconds >= 0 && seconds < static_cast<double>(proto::latest_time - origin) / proto::second_us)) {
      proto::fail(ErrorCode::bad_file, "it has a record without a time");
    }
    if (calendar.name() == context.calendar.name()) {
      return context.seconds_of(origin) + seconds;
    }
    const proto::Date date = calendar.date_of(origin + std::llround(seconds * proto::second_us));
    return context.seconds_of(context.calendar.time_of(date));
  };
  const bool has_bounds = file.has_variable("time_bnds");
  const std::vector<double> times = (has_bounds ? file.variable("time_bnds") : time).get_all<double>();
  const std::size_t per_record = has_bounds ? 2 : 1;
  for (std::size_t i = 0; i + per_record <= times.size(); i += per_record) {
    earlier.records.push_back({.start = converted(times[i]), .end = converted(times[i + per_record - 1])});
  }
  earlier.has_initial_state = !has_bounds && !times.empty() && times.front() == 0;
}

// Whether the error says only that what lies there is not a stream's file.
bool shows_other_content(const Error& error) {
  return error.code() == ErrorCode::bad_file || error.code() == ErrorCode::not_found ||
         error.code() == ErrorCode::invalid || error.code() == ErrorCode::unsupported;
}

// Each rank carries one block of every record.
class RecordCopier {
 public:
  explicit RecordCopier(std::shared_ptr<detail::JobState> job) : job_(std::move(job)) {}

  void copy(const Variable& from, Variable to, std::int64_t records) {
    constexpr std::size_t most_copied_whole = 1U << 16;
    Slab all{.count = from.shape()};
    if (from.has_records()) {
      all.count.front() = records;
    }
    const std::size_t elements = from.count(all);
    if (from.type() == Type::string) {
      to.put_all(from.get_strings_all(all), all);
    } else if (elements <= most_copied_whole || from.type() == Type::text ||
               (from.has_records() && all.count.size() == 1)) {
      buffer_.resize(elements);
      from.get_all({from.type(), buffer_.data(), elements}, all);
      to.put_all({from.type(), buffer_.data(), elements}, all);
    } else {
      const Decomposition& block =
          block_of({all.count.begin() + (from.has_records() ? 1 : 0), all.count.end()});
      buffer_.resize(block.local_size());
      for (std::int64_t i = 0; i < (from.has_records() ? records : 1); ++i) {
        const std::optional<std::int64_t> record = from.has_records() ? std::optional(i) : std::nullopt;
        from.read(block, {from.type(), buffer_.data(), buffer_.size()}, record);
        to.write(block, {from.type(), buffer_.data(), buffer_.size()}, record);
      }
    }
  }

  void free() {
    for (auto& [shape, block] : blocks_) {
      block.free();
    }
  }

 private:
  const Decomposition& block_of(const proto::Shape& shape) {
    if (!blocks_.contains(shape)) {
      blocks_.emplace(shape, detail::block_decomposition(job_, shape));
    }
    return blocks_.at(shape);
  }

  std::shared_ptr<detail::JobState> job_;
  std::map<proto::Shape, Decomposition> blocks_;
  std::vector<double> buffer_;  // room for elements of any type
};

}  // namespace

RecordContents RecordContents::of(const proto::Schema& schema) {
  const std::optional<proto::VariableId> time = schema.find_variable("time");
  const std::string calendar = time ? text_of(schema[*time].attributes, "calendar") : "";
  RecordContents contents{.windows = global_text(schema, windows_attribute)};
  for (std::uint32_t id = 0; id < schema.variables().size(); ++id) {
    const proto::Variable& variable = schema.variables()[id];
    const bool is_time =
        variable.name == "time" || variable.name == "time_bnds" || variable.name == "time_instant";
    if (schema.has_records(proto::VariableId{id}) && !is_time) {
      contents.fields.push_back(std::hash<std::string>()(
          concat(variable.name, "/", text_of(variable.attributes, "original_name"), "/",
                 time_method_of(variable), text_of(variable.attributes, samples_attribute),
                 shape_in_words(schema, variable), global_text(schema, cells_attribute), calendar)));
      for (const proto::Range records : unsampled_records(variable)) {
        contents.unsampled.emplace(contents.fields.back(), records);
      }
    }
  }
  std::ranges::sort(contents.fields);
  return contents;
}

bool RecordContents::has(std::size_t field, std::uint64_t record) const {
  const auto [first, end] = unsampled.equal_range(field);
  return std::ranges::binary_search(fields, field) && std::none_of(first, end, [&](const auto& each) {
           return each.second.begin <= record && record < each.second.end;
         });
}

std::optional<EarlierFile> read_earlier_file(const StreamContext& context, const ListedFile& listed) {
  const bool is_unfinished = listed.kind == ListedFile::Kind::unfinished;
  std::optional<File> file;
  std::optional<EarlierFile> earlier;
  try {
    file = detail::open_file(context.job, listed.path, {.mode = is_unfinished ? Mode::append : Mode::read});
    if (file->has_attribute(windows_attribute)) {
      earlier = {.path = listed.path, .contents = RecordContents::of(Internal::schema_of(*file))};
    }
    if (earlier && file->has_dimension("time")) {
      read_records(context, *file, *earlier);
    }
  } catch (const Error& error) {
    earlier.reset();
    if (!shows_other_content(error) || (is_unfinished && !file && error.code() == ErrorCode::bad_file)) {
      throw;
    }
  }
  if (file) {
    file->close();
  }
  return earlier;
}

std::string difference_between(const proto::Schema& existing, const proto::Schema& wanted, int bits_by_rule) {
  for (const std::string_view name : {windows_attribute, cells_attribute}) {
    if (global_text(existing, name) != global_text(wanted, name)) {
      return concat("its ", name, " are '", global_text(existing, name), "', and the stream's are '",
                    global_text(wanted, name), "'");
    }
  }
  if (const std::string digest = global_text(existing, weights_attribute);
      !digest.empty() && digest != global_text(wanted, weights_attribute)) {
    return "it was regridded with other weights";
  }
  if (existing.find_variable("time_bnds").has_value() != wanted.find_variable("time_bnds").has_value()) {
    return "the times of a file that holds only instants differ from those of one with statistics";
  }
  const proto::Coordinates coordinates(existing);
  for (std::uint32_t number = 0; number < wanted.variables().size(); ++number) {
    const proto::Variable& variable = wanted.variables()[number];
    const std::optional<proto::VariableId> id = existing.find_variable(variable.name);
    if (!id) {
      continue;
    }
    const std::string ours = meaning_of(wanted, proto::VariableId{number});
    if (meaning_of(existing, *id) != ours) {
      return concat("its variable '", variable.name, "' is ", meaning_of(existing, *id),
                    ", and the stream's is ", ours);
    }
    if (const std::string name = changed_value_attribute(existing[*id], variable); !name.empty()) {
      return concat("its variable '", variable.name, "' has another ", name, " than the stream's");
    }
    // Earlier releases also rounded some variables that are now left as they are.
    const int bits = existing[*id].encoding.keep_bits;
    const bool is_excused = bits > 0 && (bits == bits_by_rule || coordinates.contains(existing[*id]));
    if (is_netcdf4(existing.format()) && bits != variable.encoding.keep_bits && !is_excused) {
      const auto in_words = [](int kept) {
        return kept == 0 ? "no keep-bits" : concat("keep-bits = ", kept);
      };
      return concat("its variable '", variable.name, "' has ", in_words(bits), ", and the stream's has ",
                    in_words(variable.encoding.keep_bits));
    }
  }
  for (const proto::Dimension& dimension : wanted.dimensions()) {
    const std::optional<proto::DimensionId> id = existing.find_dimension(dimension.name);
    if (id && !dimension.unlimited && existing[*id].length != dimension.length) {
      return concat("its dimension '", dimension.name, "' has length ", existing[*id].length,
                    ", and the stream's has ", dimension.length);
    }
  }
  return {};
}

void copy_first_records(const std::shared_ptr<detail::JobState>& job, const File& source,
                        const std::string& path, std::int64_t records) {
  File copy = detail::create_file(
      job, path,
      proto::FileOptions{
          .format = source.format(), .header_reserve = CreateOptions().header_reserve, .ignore_rules = true});
  Internal::define_like(copy, Internal::schema_of(source));
  RecordCopier copier(job);
  for (const Variable& variable : source.variables()) {
    copier.copy(variable, copy.variable(variable.name()), records);
  }
  copier.free();
  copy.close();
}

}  // namespace millrace::client
