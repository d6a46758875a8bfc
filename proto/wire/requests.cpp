#include <utility>

#include "proto/limits.hpp"
#include "proto/wire/conversions.hpp"

namespace millrace::proto {
namespace {

void store_open(const Open& call, wire::Open* out) {
  out->set_path(call.path);
  if (call.mode) {
    out->set_mode(number_of(*call.mode));
  }
  out->set_format(number_of(call.options.format));
  out->set_clobber(call.options.clobber);
  out->set_publish_at_sync(call.options.publish_at_sync);
  out->set_header_reserve(call.options.header_reserve);
  out->set_stripe_size(call.options.stripe_size);
  out->set_stripe_count(call.options.stripe_count);
  for (const auto& [key, value] : call.options.hints) {
    wire::Hint* hint = out->add_hints();
    hint->set_key(key);
    hint->set_value(value);
  }
}

Open load_open(const wire::Open& in) {
  if (!in.path().starts_with('/') || in.path().size() > limits::path_bytes ||
      in.path().find('\0') != std::string::npos) {
    malformed("a path that no file can have");
  }
  Open call{in.path(),
            in.has_mode() ? std::optional(enum_from(in.mode(), Mode::append)) : std::nullopt,
            {enum_from(in.format(), Format::netcdf4), in.clobber(), in.publish_at_sync(), in.header_reserve(),
             in.stripe_size(), in.stripe_count()}};
  for (const wire::Hint& hint : in.hints()) {
    call.options.hints[hint.key()] = hint.value();
  }
  return call;
}

void store_transfer(const Transfer& call, wire::Transfer* out) {
  out->set_file(index_of(call.file));
  out->set_variable(number_of(call.variable));
  if (call.record) {
    out->set_record(*call.record);
  }
  out->set_decomposition(index_of(call.decomposition));
  out->set_type(number_of(call.type));
  if (call.read_as) {
    out->set_read_as(number_of(*call.read_as));
  }
  out->set_fill(call.fill);
  out->set_name(call.name);
  out->set_owner(call.owner);
  out->set_ahead(call.ahead);
  for (const auto& [variable, record] : call.further) {
    out->add_further(index_of(variable));
    out->add_further(record);
  }
}

void store_get_ahead(const GetAhead& call, wire::GetAhead* out) {
  out->set_file(index_of(call.file));
  for (const VariableId variable : call.variables) {
    out->add_variables(number_of(variable));
  }
}

GetAhead load_get_ahead(const wire::GetAhead& in) {
  GetAhead call{FileId{in.file()}};
  for (const std::uint32_t variable : in.variables()) {
    call.variables.push_back(VariableId{variable});
  }
  return call;
}

void store_cached_read(const CachedReads& call, wire::CachedReads* out) {
  out->set_fingerprints(call.fingerprints);
  out->set_count(call.count);
  out->set_name(call.name);
  if (call.record) {
    out->set_record(*call.record);
  }
}

CachedReads load_cached_read(const wire::CachedReads& in) {
  return {in.fingerprints(), in.name(), in.has_record() ? std::optional(in.record()) : std::nullopt,
          in.count()};
}

std::vector<RecordId> load_further(const wire::Transfer& in) {
  if (in.further_size() % 2 != 0 || std::cmp_greater_equal(in.further_size() / 2, limits::records_per_read) ||
      (!in.further().empty() && !in.has_read_as())) {
    malformed("a list of records that no read can have");
  }
  std::vector<RecordId> further;
  for (int at = 0; at < in.further_size(); at += 2) {
    further.push_back({static_cast<VariableId>(in.further(at)), in.further(at + 1)});
  }
  return further;
}

Transfer load_transfer(const wire::Transfer& in) {
  const auto fixed_size = [](std::uint32_t type) { return enum_from(type, Type::uint64, Type::int8); };
  if (!in.has_read_as() && in.fill().size() != size_of(fixed_size(in.type()))) {
    malformed("a fill value of the wrong size");
  }
  return {FileId{in.file()},
          VariableId{in.variable()},
          in.has_record() ? std::optional(in.record()) : std::nullopt,
          DecompositionId{in.decomposition()},
          fixed_size(in.type()),
          in.has_read_as() ? std::optional(fixed_size(in.read_as())) : std::nullopt,
          in.fill(),
          in.name(),
          in.owner(),
          in.ahead(),
          load_further(in)};
}

void store_request(const Request& request, wire::Call* out) {
  std::visit(Overloaded{[&](const Decompose& call) {
                          store(call.shape, out->mutable_decompose()->mutable_shape());
                          out->mutable_decompose()->set_rearranger(number_of(call.rearranger));
                          out->mutable_decompose()->set_whole(call.whole);
                          out->mutable_decompose()->set_lowest_rank_wins(call.lowest_rank_wins);
                        },
                        [&](const Free& call) { out->set_free(index_of(call.decomposition)); },
                        [&](const Open& call) { store_open(call, out->mutable_open()); },
                        [&](const Define& call) {
                          out->mutable_define()->set_file(index_of(call.file));
                          store(call.definition, out->mutable_define());
                        },
                        [&](const Transfer& call) { store_transfer(call, out->mutable_transfer()); },
                        [&](const GetAll& call) { store(call, out->mutable_get_all()); },
                        [&](const GetAhead& call) { store_get_ahead(call, out->mutable_get_ahead()); },
                        [&](const CachedReads& call) { store_cached_read(call, out->mutable_cached_read()); },
                        [&](const PutAll& call) {
                          store({call.file, call.variable, call.slab}, out->mutable_put_all());
                        },
                        [&](const Settle& call) {
                          out->mutable_settle()->set_file(index_of(call.file));
                          out->mutable_settle()->set_how(number_of(call.how));
                        },
                        [&](const Pause&) { out->set_pause(true); },
                        [&](const Leave& call) { out->set_leave(call.finish); }},
             request);
}

Request load_request(const wire::Call& in) {
  switch (in.request_case()) {
    case wire::Call::kDecompose:
      return Decompose{.shape = load(in.decompose().shape()),
                       .rearranger = enum_from(in.decompose().rearranger(), Rearranger::subset),
                       .whole = in.decompose().whole(),
                       .lowest_rank_wins = in.decompose().lowest_rank_wins()};
    case wire::Call::kFree:
      return Free{DecompositionId{in.free()}};
    case wire::Call::kOpen:
      return load_open(in.open());
    case wire::Call::kDefine:
      return Define{FileId{in.define().file()}, load_definition(in.define())};
    case wire::Call::kTransfer:
      return load_transfer(in.transfer());
    case wire::Call::kGetAll:
      return load(in.get_all());
    case wire::Call::kGetAhead:
      return load_get_ahead(in.get_ahead());
    case wire::Call::kCachedRead:
      return load_cached_read(in.cached_read());
    case wire::Call::kPutAll: {
      GetAll region = load(in.put_all());
      return PutAll{region.file, region.variable, std::move(region.slab)};
    }
    case wire::Call::kSettle:
      return Settle{FileId{in.settle().file()}, enum_from(in.settle().how(), Settle::How::abandon)};
    case wire::Call::kPause:
      return Pause{};
    case wire::Call::kLeave:
      return Leave{in.leave()};
    default:
      malformed("an unknown call");
  }
}

}  // namespace

void store(const GetAll& region, wire::Region* out) {
  out->set_file(index_of(region.file));
  out->set_variable(number_of(region.variable));
  store(region.slab.start, out->mutable_start());
  store(region.slab.count, out->mutable_count());
  store(region.slab.stride, out->mutable_stride());
}

GetAll load(const wire::Region& in) {
  return {
      FileId{in.file()}, VariableId{in.variable()}, {load(in.start()), load(in.count()), load(in.stride())}};
}

void store(const Call& call, wire::Call* out) {
  out->set_fingerprint(call.fingerprint);
  store_request(call.request, out);
}

Call load(const wire::Call& in) {
  return {in.fingerprint(), load_request(in)};
}

std::string encode(const Request& request) {
  wire::Call out;
  store_request(request, &out);
  return out.SerializeAsString();
}

}  // namespace millrace::proto
