#include "proto/wire/calls.hpp"

#include <array>

#include "proto/base/errors.hpp"
#include "proto/base/hashing.hpp"
#include "proto/base/spelling.hpp"
#include "proto/wire/codec.hpp"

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

std::size_t kind_index(const Request& request) {
  return std::visit(Overloaded{[](const Decompose&) -> std::size_t { return decompose; },
                               [](const Free&) -> std::size_t { return release; },
                               [](const Open& call) -> std::size_t { return call.mode ? open : create; },
                               [](const Define& call) { return first_definition + call.definition.index(); },
                               [](const Transfer& call) -> std::size_t {
                                 if (call.ahead) {
                                   return prefetch;
                                 }
                                 return call.read_as ? read : write;
                               },
                               [](const CachedReads& call) -> std::size_t {
                                 return (call.fingerprints & 0xffU) == read ? read : get_all;
                               },
                               [](const GetAll&) -> std::size_t { return get_all; },
                               [](const PutAll&) -> std::size_t { return put_all; },
                               [](const FileAction& call) { return first_file_action + index_of(call.how); },
                               [](const Inspect&) -> std::size_t { return inspect; },
                               [](const SeriesAction&) -> std::size_t { return inspect; },
                               [](const LoadWeights&) -> std::size_t { return load_weights; },
                               [](const RegridStored&) -> std::size_t { return load_weights; },
                               [](const FreeWeights&) -> std::size_t { return release; },
                               [](const StreamSteps&) -> std::size_t { return stream_steps; },
                               [](const Leave& call) -> std::size_t { return call.finish ? finish : leave; }},
                    request);
}

Definition agreed_part(const Definition& definition) {
  if (const auto* change = std::get_if<SetAttribute>(&definition)) {
    return SetAttribute{.owner = change->owner, .attribute = {.name = change->attribute.name}};
  }
  if (const auto* variable = std::get_if<Variable>(&definition)) {
    return Variable{.name = variable->name,
                    .type = variable->type,
                    .dimensions = variable->dimensions,
                    .encoding = variable->encoding};
  }
  return definition;
}

Request agreed_part(const Request& request) {
  return std::visit(
      Overloaded{[](const Open& call) -> Request {
                   return Open{.path = {},
                               .mode = call.mode,
                               .options = {.format = call.options.format},
                               .assumed = call.assumed};
                 },
                 [](const Define& call) -> Request {
                   return Define{.file = call.file, .definition = agreed_part(call.definition)};
                 },
                 [](const Inspect& call) -> Request { return Inspect{.what = call.what}; },
                 [](const SeriesAction& call) -> Request { return SeriesAction{.how = call.how}; },
                 [](const LoadWeights& call) -> Request {
                   return LoadWeights{.region = call.region, .min_area = call.min_area};
                 },
                 [](const auto& call) -> Request { return call; }},
      request);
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
std::uint64_t hash_of_request(const Request& request) {
  if (const auto* call = std::get_if<Transfer>(&request)) {
    std::uint64_t hash = hash_of({index_of(call->file), index_of(call->variable),
                                  call->record.value_or(UINT64_MAX), index_of(call->decomposition),
                                  index_of(call->type), index_of(call->read_as.value_or(Type{})), call->owner,
                                  index_of(call->weights.value_or(WeightsId{}))});
    for (const auto& [variable, record] : call->further) {
      hash = hash_of({hash, index_of(variable), record});
    }
    for (std::size_t d = 0; call->slab && d < call->slab->start.size(); ++d) {
      hash = hash_of({hash, call->slab->start[d], call->slab->count[d], call->slab->stride[d]});
    }
    return hash;
  }
  if (const auto* call = std::get_if<CachedReads>(&request)) {
    return hash_of({call->fingerprints});
  }
  return hash_of_bytes(encode(agreed_part(request)));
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

std::uint64_t fingerprint(const Request& request) {
  const std::uint64_t hash = hash_of_request(request);
  return (hash ^ (hash >> 32U)) << 8U | kind_index(request);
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

bool is_background(const Request& request) {
  const auto* action = std::get_if<FileAction>(&request);
  const auto* open = std::get_if<Open>(&request);
  return (action != nullptr && action->background) || (open != nullptr && open->assumed);
}

void CachedReads::add(std::uint64_t fingerprint) {
  fingerprints =
      count == 0 ? fingerprint : hash_of({fingerprints, fingerprint}) << 8U | (fingerprints & 0xffU);
  ++count;
}

std::string describe(const Request& request) {
  const std::string subject = std::visit(
      Overloaded{[](const Decompose& call) { return " of " + describe(call.shape); },
                 [](const Open& call) { return " of '" + call.path + "'"; },
                 [](const Define& call) { return subject_of(call.definition); },
                 [](const PutAll& call) {
                   return " of " + describe(call.slab.count) + " values at " + describe(call.slab.start);
                 },
                 [](const Transfer& call) {
                   return subject_of(call.name, call.record) +
                          (call.slab ? " at " + describe(call.slab->start) : "");
                 },
                 [](const CachedReads& call) {
                   return subject_of(call.name, call.record) +
                          (call.count > 1 ? concat(", and ", call.count - 1, " more") : "");
                 },
                 [](const StreamSteps& call) { return " up to " + call.time; },
                 [](const auto&) { return std::string(); }},
      request);
  return std::string(kinds.at(kind_index(request))) + subject;
}

std::string_view kind_of(std::uint64_t fingerprint) {
  const std::size_t kind = fingerprint & 0xffU;
  return kind < kinds.size() ? kinds.at(kind) : "an unknown call";
}

}  // namespace millrace::proto
