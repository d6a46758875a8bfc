#include "proto/wire/calls.hpp"

#include <array>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/hashing.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

// A fingerprint's low byte is an index into `kinds`, so that the message about a disagreement can name the
// other rank's call.
enum Kind : std::uint8_t { decompose, release, create, open, write, read, get_all, put_all, finish, leave };
constexpr std::uint8_t first_file_action = 10;
constexpr std::uint8_t first_definition = 14;
constexpr std::uint8_t prefetch = first_definition + std::variant_size_v<Definition>;
constexpr std::uint8_t inspect = prefetch + 1;
constexpr std::uint8_t load_weights = prefetch + 2;
constexpr std::uint8_t stream_steps = prefetch + 3;
constexpr auto kinds = std::to_array<std::string_view>({"decomposition",
                                                        "free",
                                                        "create",
                                                        "open",
                                                        "write",
                                                        "read",
                                                        "get_all",
                                                        "put_all",
                                                        "finish",
                                                        "exit without finish",
                                                        "check",
                                                        "sync",
                                                        "close",
                                                        "abandon",
                                                        "add_group",
                                                        "add_dimension",
                                                        "add_variable",
                                                        "set_attribute",
                                                        "remove_attribute",
                                                        "change of chunks or compression",
                                                        "rename_dim",
                                                        "rename_var",
                                                        "prefetch",
                                                        "streams",
                                                        "regrid",
                                                        "advance and send"});

std::size_t kind_index(const wire::Transfer& call) {
  return call.ahead() ? prefetch : std::uint8_t{call.has_read_as() ? read : write};
}

std::uint64_t fingerprint_of(std::uint64_t hash, std::size_t kind) {
  return (hash ^ (hash >> 32U)) << 8U | kind;
}

std::size_t kind_index(const wire::Call& call) {
  switch (call.request_case()) {
    case wire::Call::kDecompose:
      return decompose;
    case wire::Call::kOpen:
      return call.open().has_mode() ? open : create;
    case wire::Call::kDefine:
      return first_definition + call.define().definition().change_case() - wire::Definition::kAddGroup;
    case wire::Call::kTransfer:
      return kind_index(call.transfer());
    case wire::Call::kCachedReads:
      return (call.cached_reads().fingerprints() & 0xffU) == read ? read : get_all;
    case wire::Call::kGetAll:
      return get_all;
    case wire::Call::kPutAll:
      return put_all;
    case wire::Call::kFileAction:
      return first_file_action + call.file_action().how();
    case wire::Call::kInspect:
    case wire::Call::kSeriesAction:
    case wire::Call::kPool:
      return inspect;
    case wire::Call::kLoadWeights:
    case wire::Call::kRegridStored:
      return load_weights;
    case wire::Call::kStreamSteps:
      return stream_steps;
    case wire::Call::kLeave:
      return call.leave() ? finish : leave;
    default:
      return release;
  }
}

// Leaves out what rank 0 decides.
wire::Call agreed_part(wire::Call call) {
  call.clear_fingerprint();
  if (call.has_open()) {
    const wire::Open whole = std::exchange(*call.mutable_open(), {});
    call.mutable_open()->set_mode(whole.mode());
    call.mutable_open()->set_assumed(whole.assumed());
    call.mutable_open()->mutable_options()->set_format(whole.options().format());
  } else if (call.has_load_weights()) {
    wire::LoadWeights whole = std::exchange(*call.mutable_load_weights(), {});
    call.mutable_load_weights()->mutable_stored()->Swap(whole.mutable_stored());
    call.mutable_load_weights()->set_min_area(whole.min_area());
  }
  return call;
}

std::string subject_of(const Definition& definition) {
  return std::visit(
      Overloaded{[](const SetAttribute& change) { return " of " + change.attribute.name; },
                 [](const SetEncoding&) { return std::string(); },
                 [](const Dimension& added) {
                   return concat(" of ", added.name, " = ",
                                 added.unlimited ? "unlimited" : std::to_string(added.length));
                 },
                 [](const Variable& added) { return concat(" of ", name_of(added.type), " ", added.name); },
                 [](const auto& named) { return " of " + named.name; }},
      definition);
}

std::string subject_of(const std::string& variable, std::optional<std::uint64_t> record) {
  return " of " + variable + (record ? concat(", record ", *record) : "");
}

// A model makes thousands of transfers in one output, so those are hashed without being encoded.
std::uint64_t hash_of_transfer(const wire::Transfer& call) {
  std::uint64_t hash =
      hash_of({call.file(), call.variable(), record_of(call).value_or(UINT64_MAX), call.decomposition(),
               call.type(), call.read_as(), call.owner(), call.weights()});
  for (const auto* numbers :
       {&call.further(), &call.slab().start(), &call.slab().count(), &call.slab().stride()}) {
    for (const std::uint64_t number : *numbers) {
      hash = hash_of({hash, number});
    }
  }
  return hash;
}

std::uint64_t hash_of_encoding(const Encoding& encoding) {
  const Compression& compression = encoding.compression;
  std::uint64_t hash =
      hash_of({index_of(compression.codec), static_cast<std::uint64_t>(compression.level),
               compression.shuffle ? 1U : 0U, static_cast<std::uint64_t>(encoding.keep_bits)});
  for (const std::uint64_t length : encoding.chunks) {
    hash = hash_of({hash, length});
  }
  return hash;
}

std::uint64_t hash_of_attribute(const Owner& owner, const std::string& name) {
  return hash_of({owner.index(), std::visit([](auto id) -> std::uint64_t { return index_of(id); }, owner),
                  hash_of_bytes(name)});
}

// Likewise for definitions. The values of attributes are left out, because rank 0 decides them.
std::uint64_t hash_of_definition(FileId file, const Definition& definition) {
  const Overloaded hash_of_change{
      [](const AddGroup& added) { return hash_of_bytes(added.name); },
      [](const Dimension& added) {
        return hash_of({hash_of_bytes(added.name), added.length, added.unlimited ? 1U : 0U});
      },
      [](const Variable& added) {
        std::uint64_t hash =
            hash_of({hash_of_bytes(added.name), index_of(added.type), hash_of_encoding(added.encoding)});
        for (const DimensionId dimension : added.dimensions) {
          hash = hash_of({hash, index_of(dimension)});
        }
        return hash;
      },
      [](const SetAttribute& change) { return hash_of_attribute(change.owner, change.attribute.name); },
      [](const RemoveAttribute& change) { return hash_of_attribute(change.owner, change.name); },
      [](const SetEncoding& change) {
        return hash_of({index_of(change.variable), hash_of_encoding(change.encoding)});
      },
      [](const RenameDimension& change) {
        return hash_of({index_of(change.dimension), hash_of_bytes(change.name)});
      },
      [](const RenameVariable& change) {
        return hash_of({index_of(change.variable), hash_of_bytes(change.name)});
      }};
  return hash_of({index_of(file), std::visit(hash_of_change, definition)});
}

std::uint64_t hash_of_call(const wire::Call& call) {
  switch (call.request_case()) {
    case wire::Call::kTransfer:
      return hash_of_transfer(call.transfer());
    case wire::Call::kDefine:
      return hash_of_definition(FileId{call.define().file()}, from_wire(call.define().definition()));
    case wire::Call::kCachedReads:
      return hash_of({call.cached_reads().fingerprints()});
    case wire::Call::kInspect:
      return hash_of({wire::Call::kInspect, index_of(call.inspect().what())});
    case wire::Call::kSeriesAction:
      return hash_of({wire::Call::kSeriesAction, index_of(call.series_action().how())});
    default:
      return hash_of_bytes(encode(agreed_part(call)));
  }
}

std::string subject_of(const wire::Call& call) {
  const auto numbers = [](const auto& field) { return describe(wire::from_wire(field)); };
  const wire::Transfer& transfer = call.transfer();
  const wire::CachedReads& cached = call.cached_reads();
  switch (call.request_case()) {
    case wire::Call::kDecompose:
      return " of " + numbers(call.decompose().shape());
    case wire::Call::kOpen:
      return " of '" + call.open().path() + "'";
    case wire::Call::kDefine:
      return subject_of(from_wire(call.define().definition()));
    case wire::Call::kPutAll:
      return " of " + numbers(call.put_all().slab().count()) + " values at " +
             numbers(call.put_all().slab().start());
    case wire::Call::kTransfer:
      return subject_of(transfer.name(), record_of(transfer)) +
             (transfer.has_slab() ? " at " + numbers(transfer.slab().start()) : "");
    case wire::Call::kCachedReads:
      return subject_of(cached.name(), record_of(cached)) +
             (cached.count() > 1 ? concat(", and ", cached.count() - 1, " more") : "");
    case wire::Call::kStreamSteps:
      return " up to " + call.stream_steps().time();
    default:
      return "";
  }
}

}  // namespace

std::uint64_t hash_of(std::initializer_list<std::uint64_t> numbers) {
  std::uint64_t hash = 0;
  for (const std::uint64_t number : numbers) {
    hash = (hash + number + 1) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29U;
  }
  return hash;
}

std::uint64_t fingerprint(const wire::Call& call) {
  return fingerprint_of(hash_of_call(call), kind_index(call));
}

std::uint64_t fingerprint(const wire::Transfer& call) {
  return fingerprint_of(hash_of_transfer(call), kind_index(call));
}

std::uint64_t fingerprint(FileId file, const Definition& definition) {
  return fingerprint_of(hash_of_definition(file, definition), first_definition + definition.index());
}

std::uint64_t outline(const Schema& schema) {
  std::uint64_t hash = schema.groups().size();
  for (const Dimension& dimension : schema.dimensions()) {
    hash = hash_of({hash, hash_of_bytes(dimension.name), dimension.length, dimension.unlimited ? 1U : 0U});
  }
  for (const Variable& variable : schema.variables()) {
    hash = hash_of({hash, hash_of_bytes(variable.name), index_of(variable.type)});
    for (const DimensionId dimension : variable.dimensions) {
      hash = hash_of({hash, index_of(dimension)});
    }
  }
  return hash;
}

void add_cached(wire::CachedReads& reads, std::uint64_t fingerprint) {
  const std::uint64_t before = reads.fingerprints();
  reads.set_fingerprints(reads.count() == 0 ? fingerprint
                                            : hash_of({before, fingerprint}) << 8U | (before & 0xffU));
  reads.set_count(reads.count() + 1);
}

wire::Call call_of(const wire::Transfer& transfer) {
  wire::Call call;
  *call.mutable_transfer() = transfer;
  return call;
}

wire::Call call_of(FileId file, wire::FileAction::How how, bool background) {
  wire::Call call;
  call.mutable_file_action()->set_file(index_of(file));
  call.mutable_file_action()->set_how(how);
  call.mutable_file_action()->set_background(background);
  return call;
}

wire::Call call_of(FileId file, const Definition& definition) {
  wire::Call call;
  call.mutable_define()->set_file(index_of(file));
  to_wire(definition, call.mutable_define()->mutable_definition());
  return call;
}

wire::Call leave_call(bool finish) {
  wire::Call call;
  call.set_leave(finish);
  return call;
}

RecordId record_at(const wire::Transfer& call, std::size_t place) {
  if (place == 0) {
    return {.variable = VariableId{call.variable()}, .record = call.record()};
  }
  const int pair = 2 * static_cast<int>(place - 1);
  return {.variable = static_cast<VariableId>(call.further(pair)), .record = call.further(pair + 1)};
}

std::string describe(const wire::Call& call) {
  return std::string(kinds.at(kind_index(call))) + subject_of(call);
}

std::string_view kind_of(std::uint64_t fingerprint) {
  const std::size_t kind = fingerprint & 0xffU;
  return kind < kinds.size() ? kinds.at(kind) : "an unknown call";
}

}  // namespace millrace::proto
