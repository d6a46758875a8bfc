// Every field that travels, listed once, so that messages can be both invented and compared.
#pragma once

#include <string>

#include "proto/codec.hpp"
#include "proto/limits.hpp"
#include "tests/unit/dice.hpp"

namespace millrace::test {

template <class Visitor>
struct Fields {
  template <class... Each>
  void all(Each&... each) {
    (static_cast<Visitor&>(*this)(each), ...);
  }

  template <class Empty>
  requires std::is_empty_v<Empty>
  void of(Empty&) {}

  void of(proto::Envelope& m) { all(m.header, m.messages); }
  void of(proto::Header& m) { all(m.number, m.received, m.sent, m.prompt, m.resend, m.refusal); }
  void of(proto::Message& m) { all(m.job, m.body, m.payload, m.home); }
  void of(proto::Hello& m) { all(m.role, m.rank, m.machine, m.pid, m.staging_descriptor, m.staging_inode); }
  void of(proto::Attached& m) { all(m.shared); }
  void of(proto::Join& m) { all(m.name, m.rank, m.size, m.connection, m.staging); }
  void of(proto::JobLimits& m) {
    all(m.share, m.round_elements, m.window, m.root_window, m.stripe_size, m.rearranger);
  }
  void of(proto::Admit& m) { all(m.name, m.size, m.job_limits); }
  void of(proto::Assembled& m) { all(m.least_staging); }
  void of(proto::Registration& m) { all(m.connection, m.rank, m.job_limits, m.refusal); }
  void of(proto::Calls& m) { all(m.calls); }
  void of(proto::Fingerprints& m) { all(m.values); }
  void of(proto::MapPart& m) { all(m.segments); }
  void of(proto::Segment& m) { all(m.rank, m.index, m.round, m.owner, m.cells); }
  void of(proto::Run& m) { all(m.start, m.stride, m.length, m.repeats); }
  void of(proto::Slab& m) { all(m.start, m.count, m.stride); }
  void of(proto::Access& m) {
    all(m.kind, m.file, m.variable, m.slab, m.values, m.reason, m.rank, m.home, m.after, m.bytes, m.merged);
  }
  void of(proto::Answer& m) { all(m.rank, m.error); }
  void of(proto::Position& m) { all(m.call, m.round); }
  void of(proto::Piece& m) { all(m.position, m.fingerprint, m.segment, m.bytes, m.offset); }
  void of(proto::Batch& m) { all(m.kind, m.staged, m.number, m.pieces); }
  void of(proto::Release& m) { all(m.batches); }
  void of(proto::CreditWanted& m) { all(m.position); }
  void of(proto::Rewritten& m) { all(m.file, m.executed); }
  void of(proto::Credit& m) { all(m.limit, m.executed); }
  void of(proto::Outcome& m) { all(m.call, m.error, m.subset, m.lengths, m.most_rank_elements); }
  void of(proto::Step& m) { all(m.limit, m.accesses, m.abort); }
  void of(proto::Progress& m) { all(m.ready, m.retired, m.steps, m.frozen); }
  void of(proto::Footprint& m) { all(m.decomposition, m.rounds, m.writing, m.reading); }
  void of(proto::Fault& m) { all(m.error); }
  void of(proto::End& m) { all(m.error); }
  void of(proto::Goodbye& m) { all(m.complete, m.timesheet, m.program); }
  void of(proto::Timesheet& m) { all(m.connected_us, m.blocked_us, m.staging_us, m.results_us, m.jobs); }
  void of(proto::Stop& m) { all(m.grace); }

  void of(proto::Call& m) { all(m.fingerprint, m.request); }
  void of(proto::Decompose& m) { all(m.shape, m.rearranger, m.whole, m.lowest_rank_wins); }
  void of(proto::Free& m) { all(m.decomposition); }
  void of(proto::Open& m) { all(m.path, m.mode, m.options); }
  void of(proto::FileOptions& m) {
    all(m.format, m.clobber, m.publish_at_sync, m.header_reserve, m.stripe_size, m.stripe_count, m.hints);
  }
  void of(proto::Define& m) { all(m.file, m.definition); }
  void of(proto::Transfer& m) {
    all(m.file, m.variable, m.record, m.decomposition, m.type, m.read_as, m.fill, m.name, m.owner, m.ahead,
        m.further);
  }
  void of(proto::GetAll& m) { all(m.file, m.variable, m.slab); }
  void of(proto::GetAhead& m) { all(m.file, m.variables); }
  void of(proto::CachedReads& m) { all(m.fingerprints, m.name, m.record, m.count); }
  void of(proto::RecordId& m) { all(m.variable, m.record); }
  void of(proto::PutAll& m) { all(m.file, m.variable, m.slab); }
  void of(proto::Settle& m) { all(m.file, m.how); }
  void of(proto::Leave& m) { all(m.finish); }

  void of(proto::Group& m) { all(m.name, m.attributes); }
  void of(proto::AddGroup& m) { all(m.name); }
  void of(proto::Dimension& m) { all(m.name, m.length, m.unlimited); }
  void of(proto::Variable& m) {
    all(m.name, m.type, m.dimensions, m.encoding, m.attributes, m.unsupported, m.written);
  }
  void of(proto::Encoding& m) { all(m.chunks, m.compression, m.keep_bits); }
  void of(Compression& m) { all(m.codec, m.level, m.shuffle); }
  void of(proto::Attribute& m) { all(m.name, m.type, m.bytes); }
  void of(proto::SetAttribute& m) { all(m.owner, m.attribute); }
  void of(proto::RemoveAttribute& m) { all(m.owner, m.name); }
  void of(proto::SetEncoding& m) { all(m.variable, m.encoding); }
  void of(proto::RenameDimension& m) { all(m.dimension, m.name); }
  void of(proto::RenameVariable& m) { all(m.variable, m.name); }
};

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

using Hints = std::map<std::string, std::string>;

// Fills a value at random, within what the decoder accepts.
class Inventor : public Fields<Inventor> {
 public:
  explicit Inventor(Dice& dice) : dice_(&dice) {}

  template <class T>
  void operator()(T& value) {
    if constexpr (Scalar<T>) {
      value = static_cast<T>(dice_->bits() >> dice_->below(64U));
    } else {
      of(value);
      mend(value);
    }
  }

  template <class T>
  void operator()(std::vector<T>& values) {
    values.resize(dice_->below(4U));
    for (T& value : values) {
      (*this)(value);
    }
  }

  template <class T>
  void operator()(std::optional<T>& value) {
    if (dice_->one_in(2)) {
      (*this)(value.emplace(blank<T>()));
    }
  }

  template <class... T>
  void operator()(std::variant<T...>& value) {
    int left = dice_->below(static_cast<int>(sizeof...(T)));
    ((left-- == 0 ? (*this)(value.template emplace<T>(blank<T>())) : void()), ...);
  }

  void operator()(bool& value) { value = dice_->one_in(2); }
  void operator()(std::string& value) { value = dice_->bytes(dice_->below(12U)); }
  void operator()(Hints& value) { value[dice_->bytes(3)] = dice_->bytes(4); }
  void operator()(proto::Bytes& value) { value = proto::Bytes::of(dice_->bytes(dice_->below(3U))); }
  void operator()(std::chrono::milliseconds& value) { value = std::chrono::seconds(dice_->below(1000)); }
  void operator()(Error& value) { value = {up_to(ErrorCode::connection, 1), std::to_string(dice_->bits())}; }
  void operator()(Type& value) { value = up_to(Type::uint64, 1); }
  void operator()(Format& value) { value = up_to(Format::netcdf4); }
  void operator()(Mode& value) { value = up_to(Mode::append); }
  void operator()(Codec& value) { value = up_to(Codec::zstd); }
  void operator()(Rearranger& value) { value = up_to(Rearranger::subset); }
  void operator()(proto::Hello::Role& value) { value = up_to(proto::Hello::Role::observer); }
  void operator()(proto::Access::Kind& value) { value = up_to(proto::Access::Kind::taint); }
  void operator()(proto::Batch::Kind& value) { value = up_to(proto::Batch::Kind::spill); }
  void operator()(proto::Settle::How& value) { value = up_to(proto::Settle::How::abandon); }

  void operator()(proto::Selection& value) {
    const proto::Run run{dice_->bits() >> 20U, dice_->bits() >> 30U, dice_->between(1, 99),
                         dice_->between(1, 99)};
    value = dice_->one_in(2) ? proto::Selection({run, proto::Run{7, 5, 3, 2}})
                             : proto::Selection(std::vector{run.length, UINT32_MAX, run.repeats});
  }

 private:
  template <class T>
  static T blank() {
    if constexpr (std::is_same_v<T, Error> || std::is_same_v<T, proto::Fault>) {
      return T{Error(ErrorCode::invalid, "")};
    } else {
      return T{};
    }
  }

  template <class Enum>
  Enum up_to(Enum last, std::uint32_t first = 0) {
    return static_cast<Enum>(dice_->between(first, static_cast<std::uint32_t>(last)));
  }

  template <class T>
  void mend(T&) {}
  void mend(proto::Join& m) { m.rank %= m.size = dice_->between(1, proto::limits::ranks); }
  void mend(proto::JobLimits& m) { m.round_elements |= 1U; }
  void mend(proto::Piece& m) { m.bytes %= proto::limits::piece_bytes; }
  void mend(proto::Open& m) { m.path = "/data/" + std::to_string(dice_->bits()); }
  void mend(proto::Transfer& m) {
    m.fill = dice_->bytes(size_of(m.type));
    m.further.resize(m.read_as ? m.further.size() : 0);
  }
  void mend(proto::Attribute& m) { m.bytes = dice_->bytes(dice_->below(4U) * size_of(m.type)); }

  Dice* dice_;
};

// Writes a value out, so that two differ as text if they differ in any field.
struct Speller : Fields<Speller> {
  template <class T>
  void operator()(T& value) {
    if constexpr (Scalar<T>) {
      text += std::to_string(static_cast<std::uint64_t>(value)) + ' ';
    } else {
      of(value);
    }
  }

  template <class T>
  void operator()(std::vector<T>& values) {
    text += '[';
    for (T& value : values) {
      (*this)(value);
    }
    text += "] ";
  }

  template <class T>
  void operator()(std::optional<T>& value) {
    if (value) {
      (*this)(*value);
    }
    text += "? ";
  }

  template <class... T>
  void operator()(std::variant<T...>& value) {
    copies(value.index());
    std::visit(*this, value);
  }

  void operator()(Hints& hints) {
    for (const auto& [key, value] : hints) {
      copies(key, value);
    }
  }

  void operator()(std::string& value) { text += '"' + value + "\" "; }
  void operator()(proto::Bytes& value) { copies(std::string(value.text())); }
  void operator()(std::chrono::milliseconds& value) { copies(value.count()); }
  void operator()(Error& value) { copies(value.code(), std::string(value.what())); }
  void operator()(proto::Selection& value) { copies(value.runs(), value.offsets()); }

  template <class... Each>
  void copies(Each... each) {
    all(each...);
  }

  std::string text;
};

template <class T>
std::string spelled(T value) {
  Speller speller;
  speller(value);
  return speller.text;
}

}  // namespace millrace::test
