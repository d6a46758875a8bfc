#include "proto/limits.hpp"
#include "proto/wire/conversions.hpp"

namespace millrace::proto {
namespace {

constexpr std::uint64_t longest_grace_ms = 1ULL << 40;

Error from(const wire::Error& in) {
  return {enum_from(in.code(), ErrorCode::connection, ErrorCode::invalid), in.text()};
}

// A field that is absent reads as the code 0, which no error has.
std::optional<Error> maybe(const wire::Error& in) {
  return in.code() == 0 ? std::nullopt : std::optional(from(in));
}

Position from(const wire::Position& in) {
  return {in.call(), in.round()};
}

JobLimits from(const wire::JobLimits& in) {
  return {in.share(),       std::max<std::uint64_t>(1, in.round_elements()), in.window(), in.root_window(),
          in.stripe_size(), enum_from(in.rearranger(), Rearranger::subset)};
}

Hello from(const wire::Hello& in) {
  return {enum_from(in.role(), Hello::Role::observer),
          in.rank(),
          in.machine(),
          in.pid(),
          in.has_staging_descriptor() ? std::optional(in.staging_descriptor()) : std::nullopt,
          in.staging_inode()};
}

Join from(const wire::Join& in) {
  if (in.rank() >= in.size() || in.size() > limits::ranks || in.name().size() > limits::name_bytes) {
    malformed("a job beyond the limits");
  }
  return {in.name(), in.rank(), in.size(), in.connection(), in.staging()};
}

Timesheet from(const wire::Timesheet& in) {
  return {.connected_us = in.connected_us(),
          .blocked_us = in.blocked_us(),
          .staging_us = in.staging_us(),
          .results_us = in.results_us(),
          .jobs = in.jobs()};
}

Calls from(const wire::Calls& in) {
  Calls calls;
  for (const wire::Call& call : in.calls()) {
    calls.calls.push_back(load(call));
  }
  return calls;
}

Selection selection_from(const wire::Segment& in) {
  if (in.runs().empty() == in.offsets().empty() || in.runs_size() % 4 != 0) {
    malformed("a segment needs either runs or offsets");
  }
  if (in.runs().empty()) {
    return Selection(load(in.offsets()));
  }
  const auto narrow = [&](int at) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(in.runs(at), UINT32_MAX));
  };
  std::vector<Run> runs;
  for (int at = 0; at < in.runs_size(); at += 4) {
    runs.push_back({in.runs(at), in.runs(at + 1), narrow(at + 2), narrow(at + 3)});
  }
  return Selection(std::move(runs));
}

MapPart from(const wire::MapPart& in) {
  MapPart part;
  for (const wire::Segment& segment : in.segments()) {
    part.segments.push_back(
        {segment.rank(), segment.index(), segment.round(), segment.owner(), selection_from(segment)});
  }
  return part;
}

Access from(const wire::Access& in) {
  GetAll region = load(in.region());
  return {enum_from(in.kind(), Access::Kind::taint),
          region.file,
          region.variable,
          std::move(region.slab),
          in.values(),
          maybe(in.reason()),
          in.rank(),
          in.home(),
          in.after(),
          in.bytes(),
          in.merged()};
}

Registration from(const wire::Registration& in) {
  return {in.connection(), in.rank(), from(in.job_limits()), maybe(in.refusal())};
}

Batch from(const wire::Batch& in) {
  constexpr int numbers_per_piece = 5;
  if (in.pieces_size() != std::int64_t{in.fingerprints_size()} * numbers_per_piece) {
    malformed("a batch ends within a piece");
  }
  Batch batch{enum_from(in.kind(), Batch::Kind::spill), in.staged(), in.number()};
  batch.pieces.reserve(in.fingerprints_size());
  const std::uint64_t* numbers = in.pieces().data();
  for (const std::uint64_t fingerprint : in.fingerprints()) {
    if (numbers[1] > UINT32_MAX || numbers[2] > UINT32_MAX || numbers[3] > limits::piece_bytes) {
      malformed("a piece beyond the limit");
    }
    const auto narrow = [&](int at) { return static_cast<std::uint32_t>(numbers[at]); };
    batch.pieces.push_back({{numbers[0], narrow(1)}, fingerprint, narrow(2), narrow(3), numbers[4]});
    numbers += numbers_per_piece;
  }
  return batch;
}

Step from(const wire::Step& in) {
  Step step{from(in.limit()), {}, maybe(in.abort())};
  for (const wire::Access& access : in.accesses()) {
    step.accesses.push_back(from(access));
  }
  return step;
}

Body body_from(const wire::Message& in) {
  using Case = wire::Message;
  switch (in.body_case()) {
    case Case::kBatch:
      return from(in.batch());
    case Case::kRelease:
      return Release{load(in.release().batches())};
    case Case::kCreditWanted:
      return CreditWanted{from(in.credit_wanted())};
    case Case::kRewritten:
      return Rewritten{FileId{in.rewritten().file()}, in.rewritten().executed()};
    case Case::kCredit:
      return Credit{from(in.credit().limit()), in.credit().executed()};
    case Case::kCalls:
      return from(in.calls());
    case Case::kFingerprints:
      return Fingerprints{load(in.fingerprints().values())};
    case Case::kStep:
      return from(in.step());
    case Case::kProgress:
      return Progress{from(in.progress().ready()), from(in.progress().retired()), in.progress().steps(),
                      in.progress().frozen()};
    case Case::kOutcome:
      return Outcome{
          in.outcome().call(),          maybe(in.outcome().error()),       in.outcome().subset(),
          load(in.outcome().lengths()), in.outcome().most_rank_elements(), in.outcome().bytes_to_follow()};
    case Case::kAccess:
      return from(in.access());
    case Case::kAnswer:
      return Answer{in.answer().rank(), maybe(in.answer().error())};
    case Case::kMapPart:
      return from(in.map_part());
    case Case::kFootprint:
      return Footprint{DecompositionId{in.footprint().decomposition()}, in.footprint().rounds(),
                       in.footprint().writing(), in.footprint().reading()};
    case Case::kHello:
      return from(in.hello());
    case Case::kAttached:
      return Attached{in.attached()};
    case Case::kJoin:
      return from(in.join());
    case Case::kAdmit:
      return Admit{in.admit().name(), in.admit().size(), from(in.admit().job_limits())};
    case Case::kRegistration:
      return from(in.registration());
    case Case::kAssembled:
      return Assembled{in.assembled()};
    case Case::kFault:
      return Fault{from(in.fault())};
    case Case::kFreeze:
      return Freeze{};
    case Case::kEnd:
      return End{maybe(in.end().error())};
    case Case::kGoodbye:
      return Goodbye{
          .complete = in.goodbye(), .timesheet = from(in.timesheet()), .program = from(in.program())};
    case Case::kResume:
      return Resume{};
    case Case::kStop:
      return Stop{std::chrono::milliseconds(std::min(in.stop(), longest_grace_ms))};
    case Case::kWorking:
      return Working{};
    case Case::kExit:
      return Exit{};
    case Case::kStatus:
      return Status{};
    default:
      malformed("an unknown kind");
  }
}

}  // namespace

Envelope decode_packet(Packet packet) {
  if (packet.empty()) {
    malformed("it has no frames");
  }
  const auto in = parse<wire::Envelope>(packet.front().text());
  if (in.version() != protocol_version && !in.has_refusal()) {
    fail(ErrorCode::connection, "protocol version ", in.version(), " was spoken to version ",
         protocol_version, "; use the client library and the server of one Millrace release");
  }
  Envelope envelope{{in.number(), in.received(), in.sent(), in.prompt(), in.resend(),
                     in.has_refusal() ? std::optional(in.refusal()) : std::nullopt}};
  auto frame = packet.begin() + 1;
  for (const wire::Message& message : in.messages()) {
    if (message.has_payload() && frame == packet.end()) {
      malformed("a payload is missing");
    }
    envelope.messages.push_back({JobId{message.job()}, body_from(message),
                                 message.has_payload() ? std::move(*frame++) : Bytes{},
                                 message.has_home() ? std::optional(message.home()) : std::nullopt});
  }
  return envelope;
}

MapPart decode_map(std::string_view bytes) {
  return from(parse<wire::MapPart>(bytes));
}

}  // namespace millrace::proto
