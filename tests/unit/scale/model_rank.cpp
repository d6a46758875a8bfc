#include "tests/unit/scale/model_rank.hpp"

#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::test {

using namespace proto;

namespace {

constexpr std::uint64_t staging_bytes = 64U << 20;
constexpr std::size_t tile_cells = Model::tile * Model::tile;

wire::Access put_of(FileId file, std::uint32_t variable, std::uint64_t index, char filler) {
  wire::Access put;
  put.set_kind(wire::Access::PUT);
  put.set_file(index_of(file));
  put.set_variable(variable);
  to_wire(proto::Slab{.start = {index}, .count = {1}, .stride = {1}}, put.mutable_slab());
  put.set_values(std::string(sizeof(double), filler));
  return put;
}

}  // namespace

class ModelRank::StagingView : public server::SharedStaging {
 public:
  explicit StagingView(std::vector<double>& values) : values_(values) {}

  std::byte* use(Range bytes) override { return reinterpret_cast<std::byte*>(values_.data()) + bytes.begin; }
  void done_with(Range /*bytes*/) override {}

 private:
  std::vector<double>& values_;
};

ModelRank::ModelRank(Agenda& agenda, const Model& model, std::uint32_t number, std::deque<Node>& nodes)
    : agenda_(agenda),
      model_(model),
      number_(number),
      nodes_(nodes),
      home_(home_of(number, model.ranks, nodes.size())) {
  connect(home_, wire::Hello::HOME);
  sockets_.at(home_).link.send(join_message("model", number, model.ranks, staging_bytes));
  messaging_thread_.wake();
}

void ModelRank::connect(std::uint32_t aggregator, wire::Hello::Role role) {
  sockets_.try_emplace(
      aggregator, agenda_, nodes_[aggregator], hello_of(role, number_, job_),
      model_.sidecar && aggregator == home_ ? std::make_shared<StagingView>(staging_) : nullptr,
      [this, aggregator](ReliableLink::Arrival arrival) { hear(aggregator, std::move(arrival)); });
}

void ModelRank::hear(std::uint32_t aggregator, ReliableLink::Arrival arrival) {
  if (outbox_) {
    outbox_->delivered(aggregator, arrival.delivered.size());
  }
  for (Message& message : arrival.messages) {
    if (outbox_) {
      outbox_->on(aggregator, std::move(message));
      require(!outbox_->failure(), "the job fails on rank ", number_);
    } else if (message.body.has_registration()) {
      job_ = message.job;
      job_limits_ = message.body.registration().job_limits();
      outbox_.emplace(job_, number_, home_, model_.sidecar, job_limits_, staging_bytes);
    }
  }
  messaging_thread_.wake();
}

void ModelRank::dispatch() {
  for (const auto& [aggregator, message] :
       outbox_ ? outbox_->take_outgoing() : std::vector<client::Outgoing>()) {
    if (message.body.has_hello()) {
      connect(aggregator, message.body.hello().role());
    } else {
      sockets_.at(aggregator).link.send(message);
    }
  }
  for (auto& [aggregator, socket] : sockets_) {
    socket.flush();
  }
}

void ModelRank::later(std::function<void()> calls) {
  agenda_.after(agenda_.dice.below(10000), [this, calls = std::move(calls)] {
    Agenda::running = messaging_thread_.process;
    calls();
    sync();
    messaging_thread_.wake();
  });
}

void ModelRank::sync() {
  sync_ = outbox_->call(call_of(file_, wire::FileAction::SYNC)).call;
}

ModelRank::Map ModelRank::decompose(std::int64_t levels) {
  const std::int64_t across = model_.tiles_across;
  const Shape shape =
      client::to_shape({levels, model_.ranks / across * Model::tile, across * Model::tile}, "grid");
  const Box box{.start = {0, number_ / across * Model::tile, number_ % across * Model::tile},
                .count = {levels, Model::tile, Model::tile}};
  const Shares shares(shape, nodes_.size(), job_limits_.round_elements());
  Map map{.segments = client::cut(client::local_cells_of(shape, std::span(&box, 1)).stretches, shares,
                                  limits::piece_elements)};
  std::vector<Segment> segments;
  for (const client::LocalSegment& each : map.segments) {
    const Segment& segment = segments.emplace_back(each.segment);
    segment.cells.for_each([&](std::uint64_t first, std::uint64_t length) {
      for (std::uint64_t cell = first; cell < first + length; ++cell) {
        staging_.push_back(static_cast<double>(shares.block(segment.owner, segment.round).begin + cell));
      }
    });
  }
  map.id = DecompositionId{
      outbox_->decompose(decompose_request(shape, Rearranger::automatic), segments, nodes_.size()).call};
  return map;
}

void ModelRank::set_up() {
  later([this] {
    surface_ = decompose(1);
    volume_ = decompose(Model::levels);
    file_ = FileId{outbox_->call(create_call("/history.nc")).call};
  });
}

void ModelRank::set_large_attribute() {
  later([this] { outbox_->call(attribute_call(file_, "namelist", std::string(64U << 10, 'n'))); });
}

void ModelRank::write(std::uint32_t variable, std::uint64_t record, const Map& map, std::size_t first_value) {
  wire::Transfer request = transfer_request(Type::float64, false);
  request.set_file(index_of(file_));
  request.set_variable(variable);
  request.set_record(record);
  request.set_decomposition(index_of(map.id));
  request.set_name("field");
  const auto stamp = outbox_->call(call_of(request));
  for (const client::LocalSegment& each : map.segments) {
    const Piece piece{.position = {.call = stamp.call, .round = each.segment.round},
                      .fingerprint = stamp.fingerprint,
                      .segment = each.segment.index,
                      .bytes = static_cast<std::uint32_t>(each.local.size() * sizeof(double)),
                      .offset = first_value * sizeof(double)};
    const Arena::Buffer values(Arena::Buffer(), reinterpret_cast<std::byte*>(&staging_[first_value]));
    outbox_->stage({.piece = piece,
                    .decomposition = map.id,
                    .owner = each.segment.owner,
                    .reading = false,
                    .buffer = values,
                    .in_staging = true});
    first_value += each.local.size();
  }
}

void ModelRank::write_output(std::uint64_t record, bool puts) {
  later([this, record, puts] {
    constexpr std::uint32_t fields = Model::surface_fields + Model::volume_fields;
    outbox_->call(attribute_call(file_, "history", std::string(1024, 'h')));
    const wire::Access time = put_of(file_, fields, record, 't');
    if (number_ == 0) {
      outbox_->access(time);
    }
    wire::Call put_all;
    put_all.mutable_put_all()->set_file(time.file());
    put_all.mutable_put_all()->set_variable(time.variable());
    *put_all.mutable_put_all()->mutable_slab() = time.slab();
    outbox_->call(put_all);
    for (std::uint32_t field = 0; field < fields; ++field) {
      field < Model::surface_fields ? write(field, record, surface_, 0)
                                    : write(field, record, volume_, tile_cells);
    }
    if (puts) {
      outbox_->access(put_of(file_, fields + 1, number_, 'r'));
    }
  });
}

}  // namespace millrace::test
