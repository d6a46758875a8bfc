#include "proto/wire/values.hpp"

#include <array>

namespace millrace::proto {

void malformed(std::string_view what) {
  fail(ErrorCode::connection, "a malformed message: ", what);
}

std::string encode(const google::protobuf::MessageLite& message, std::string_view what) {
  const std::size_t size = message.ByteSizeLong();
  if (size > INT32_MAX) {
    fail(ErrorCode::unsupported, what, " would take ", size, " bytes, and must be under 2 GiB");
  }
  std::string bytes(size, '\0');
  message.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(bytes.data()));
  return bytes;
}

}  // namespace millrace::proto

namespace millrace::wire {

using proto::enum_of;
using proto::index_of;
using proto::malformed;

void to_wire(const millrace::Error& in, Error* out) {
  out->set_code(index_of(in.code()));
  out->set_text(in.what());
}

millrace::Error from_wire(const Error& in) {
  return {enum_of<ErrorCode>(in.code()), in.text()};
}

void to_wire(const proto::Range& in, Range* out) {
  out->set_begin(in.begin);
  out->set_end(in.end);
}

proto::Range from_wire(const Range& in) {
  return {.begin = in.begin(), .end = in.end()};
}

void to_wire(const proto::Slab& in, Slab* out) {
  to_wire(in.start, out->mutable_start());
  to_wire(in.count, out->mutable_count());
  to_wire(in.stride, out->mutable_stride());
}

proto::Slab from_wire(const Slab& in) {
  return {.start = from_wire(in.start()), .count = from_wire(in.count()), .stride = from_wire(in.stride())};
}

void to_wire(const proto::Segment& in, Segment* out) {
  out->set_rank(in.rank);
  out->set_index(in.index);
  out->set_round(in.round);
  out->set_owner(in.owner);
  for (const proto::Run& run : in.cells.runs()) {
    const std::array<std::uint64_t, 4> numbers{run.start, run.stride, run.length, run.repeats};
    out->mutable_runs()->Add(numbers.begin(), numbers.end());
  }
  to_wire(in.cells.offsets(), out->mutable_offsets());
}

proto::Segment from_wire(const Segment& in) {
  if (in.runs().empty() == in.offsets().empty()) {
    malformed("a segment needs either runs or offsets");
  }
  std::vector<proto::Run> runs;
  runs.reserve(in.runs_size() / 4);
  for (int i = 0; i < in.runs_size(); i += 4) {
    if (in.runs_size() - i < 4 || std::max(in.runs(i + 2), in.runs(i + 3)) > UINT32_MAX) {
      malformed("a run is cut short or too large");
    }
    runs.push_back({.start = in.runs(i),
                    .stride = in.runs(i + 1),
                    .length = static_cast<std::uint32_t>(in.runs(i + 2)),
                    .repeats = static_cast<std::uint32_t>(in.runs(i + 3))});
  }
  return {
      .rank = in.rank(),
      .index = in.index(),
      .round = in.round(),
      .owner = in.owner(),
      .cells = runs.empty() ? proto::Selection(from_wire(in.offsets())) : proto::Selection(std::move(runs))};
}

void to_wire(const proto::FileOptions& in, FileOptions* out) {
  out->set_format(index_of(in.format));
  out->set_clobber(in.clobber);
  out->set_publish_at_sync(in.publish_at_sync);
  out->set_header_reserve(in.header_reserve);
  out->set_stripe_size(in.stripe_size);
  out->set_stripe_count(in.stripe_count);
  for (const auto& [key, value] : in.hints) {
    FileOptions::Hint* hint = out->add_hints();
    hint->set_key(key);
    hint->set_value(value);
  }
  out->set_make_directories(in.make_directories);
  out->set_ignore_rules(in.ignore_rules);
  if (in.umask) {
    out->set_umask(*in.umask);
  }
}

proto::FileOptions from_wire(const FileOptions& in) {
  proto::FileOptions options{.format = enum_of<Format>(in.format()),
                             .clobber = in.clobber(),
                             .publish_at_sync = in.publish_at_sync(),
                             .header_reserve = in.header_reserve(),
                             .stripe_size = in.stripe_size(),
                             .stripe_count = in.stripe_count(),
                             .make_directories = in.make_directories(),
                             .ignore_rules = in.ignore_rules(),
                             .umask = in.has_umask() ? std::optional(in.umask()) : std::nullopt};
  for (const FileOptions::Hint& hint : in.hints()) {
    options.hints[hint.key()] = hint.value();
  }
  return options;
}

void to_wire(const proto::MissingValues& in, MissingValues* out) {
  to_wire(in.markers, out->mutable_markers());
  out->set_least(in.least);
  out->set_most(in.most);
  out->set_includes_nan(in.includes_nan);
}

proto::MissingValues from_wire(const MissingValues& in) {
  return {.markers = from_wire(in.markers()),
          .least = in.least(),
          .most = in.most(),
          .includes_nan = in.includes_nan()};
}

void to_wire(const proto::Cut& in, Cut* out) {
  out->set_stored_as(in.stored_as);
  out->set_length(in.length);
  to_wire(in.range, out->mutable_range());
  if (in.picked) {
    to_wire(*in.picked, out->mutable_picked());
  }
}

proto::Cut from_wire(const Cut& in) {
  return in.picked().empty()
             ? proto::Cut{.stored_as = in.stored_as(), .length = in.length(), .range = from_wire(in.range())}
             : proto::Cut::picking(in.stored_as(), in.length(), from_wire(in.picked()));
}

void to_wire(const proto::Attribute& in, Attribute* out) {
  out->set_name(in.name);
  out->set_type(index_of(in.type));
  out->set_values(in.bytes);
}

proto::Attribute from_wire(const Attribute& in) {
  const auto type = enum_of<Type>(in.type());
  const std::string& bytes = in.values();
  if (type == Type::string ? !bytes.empty() && bytes.back() != '\0' : bytes.size() % size_of(type) != 0) {
    malformed("an attribute ends within a value");
  }
  return {.name = in.name(), .type = type, .bytes = bytes};
}

void to_wire(const proto::Group& in, Group* out) {
  out->set_name(in.name);
  to_wire(in.attributes, out->mutable_attributes());
  to_wire(in.other_members, out->mutable_other_members());
  out->set_obstacle_to_renaming(in.obstacle_to_renaming);
}

proto::Group from_wire(const Group& in) {
  return {.name = in.name(),
          .attributes = from_wire(in.attributes()),
          .other_members = from_wire(in.other_members()),
          .obstacle_to_renaming = in.obstacle_to_renaming()};
}

void to_wire(const proto::Dimension& in, Dimension* out) {
  out->set_name(in.name);
  out->set_length(in.length);
  out->set_unlimited(in.unlimited);
}

proto::Dimension from_wire(const Dimension& in) {
  return {.name = in.name(), .length = in.length(), .unlimited = in.unlimited()};
}

void to_wire(const proto::Encoding& in, Encoding* out) {
  to_wire(in.chunks, out->mutable_chunks());
  out->set_codec(index_of(in.compression.codec));
  out->set_level(in.compression.level);
  out->set_shuffle(in.compression.shuffle);
  out->set_keep_bits(in.keep_bits);
}

proto::Encoding from_wire(const Encoding& in) {
  return {.chunks = from_wire(in.chunks()),
          .compression = {.codec = enum_of<Codec>(in.codec()), .level = in.level(), .shuffle = in.shuffle()},
          .keep_bits = in.keep_bits()};
}

void to_wire(const proto::Variable& in, Variable* out) {
  out->set_name(in.name);
  out->set_type(index_of(in.type));
  for (const proto::DimensionId dimension : in.dimensions) {
    out->add_dimensions(index_of(dimension));
  }
  to_wire(in.encoding, out->mutable_encoding());
  to_wire(in.attributes, out->mutable_attributes());
  out->set_unsupported(in.unsupported);
  out->set_written(in.written);
}

proto::Variable from_wire(const Variable& in) {
  proto::Variable variable{.name = in.name(),
                           .type = enum_of<Type>(in.type()),
                           .encoding = from_wire(in.encoding()),
                           .attributes = from_wire(in.attributes()),
                           .unsupported = in.unsupported(),
                           .written = in.written()};
  for (const std::uint32_t dimension : in.dimensions()) {
    variable.dimensions.push_back(proto::DimensionId{dimension});
  }
  return variable;
}

void to_wire(const proto::Schema& in, Schema* out) {
  out->set_format(index_of(in.format()));
  to_wire(in.groups(), out->mutable_groups());
  to_wire(in.dimensions(), out->mutable_dimensions());
  to_wire(in.variables(), out->mutable_variables());
}

proto::Schema from_wire(const Schema& in) {
  return {enum_of<Format>(in.format()), from_wire(in.groups()), from_wire(in.dimensions()),
          from_wire(in.variables())};
}

void to_wire(const proto::Definition& in, Definition* out) {
  const auto set_owner = [&](const proto::Owner& owner) {
    out->set_subject(std::visit([](auto id) { return index_of(id); }, owner));
    out->set_of_group(std::holds_alternative<proto::GroupId>(owner));
  };
  const proto::Overloaded set_change{
      [&](const proto::AddGroup& added) { out->set_add_group(added.name); },
      [&](const proto::Dimension& added) { to_wire(added, out->mutable_add_dimension()); },
      [&](const proto::Variable& added) { to_wire(added, out->mutable_add_variable()); },
      [&](const proto::SetAttribute& change) {
        set_owner(change.owner);
        to_wire(change.attribute, out->mutable_set_attribute());
      },
      [&](const proto::RemoveAttribute& change) {
        set_owner(change.owner);
        out->set_remove_attribute(change.name);
      },
      [&](const proto::SetEncoding& change) {
        out->set_subject(index_of(change.variable));
        to_wire(change.encoding, out->mutable_set_encoding());
      },
      [&](const proto::RenameDimension& change) {
        out->set_subject(index_of(change.dimension));
        out->set_rename_dimension(change.name);
      },
      [&](const proto::RenameVariable& change) {
        out->set_subject(index_of(change.variable));
        out->set_rename_variable(change.name);
      }};
  std::visit(set_change, in);
}

proto::Definition from_wire(const Definition& in) {
  const proto::VariableId variable{in.subject()};
  const proto::Owner owner = in.of_group() ? proto::Owner(proto::GroupId{in.subject()}) : variable;
  switch (in.change_case()) {
    case Definition::kAddGroup:
      return proto::AddGroup{in.add_group()};
    case Definition::kAddDimension:
      return from_wire(in.add_dimension());
    case Definition::kAddVariable:
      return from_wire(in.add_variable());
    case Definition::kSetAttribute:
      return proto::SetAttribute{.owner = owner, .attribute = from_wire(in.set_attribute())};
    case Definition::kRemoveAttribute:
      return proto::RemoveAttribute{.owner = owner, .name = in.remove_attribute()};
    case Definition::kSetEncoding:
      return proto::SetEncoding{.variable = variable, .encoding = from_wire(in.set_encoding())};
    case Definition::kRenameDimension:
      return proto::RenameDimension{.dimension = proto::DimensionId{in.subject()},
                                    .name = in.rename_dimension()};
    case Definition::kRenameVariable:
      return proto::RenameVariable{.variable = variable, .name = in.rename_variable()};
    default:
      malformed("an unknown kind");
  }
}

}  // namespace millrace::wire
