// A rank of a large model: the product's outbox and links, and one tile of a grid.
#pragma once

#include "clientlib/core/connection/outbox.hpp"
#include "clientlib/core/maps.hpp"
#include "tests/unit/simulation/node.hpp"

namespace millrace::test {

// Each rank has the same amount of data, however many there are.
struct Model {
  static constexpr std::int64_t tile = 4;  // cells along each side
  static constexpr std::int64_t levels = 8;
  static constexpr std::uint32_t surface_fields = 12;
  static constexpr std::uint32_t volume_fields = 2;

  std::uint32_t ranks = 0;
  std::uint32_t tiles_across = 0;
  bool sidecar = false;  // each rank shares a machine with its home
};

// Every element of every field holds its own index, as a double.
class ModelRank {
 public:
  ModelRank(Agenda& agenda, const Model& model, std::uint32_t number, std::deque<Node>& nodes);

  // Each of these makes its calls, after a random delay. The rank must have joined.
  void set_up();
  void set_large_attribute();
  void write_output(std::uint64_t record, bool puts);

  bool has_synced() { return outbox_ && outbox_->take_outcome(sync_).has_value(); }

 private:
  class StagingView;

  struct Map {
    proto::DecompositionId id{};
    std::vector<client::LocalSegment> segments;
  };

  void later(std::function<void()> calls);
  void connect(std::uint32_t aggregator, wire::Hello::Role role);
  void hear(std::uint32_t aggregator, proto::ReliableLink::Arrival arrival);
  void dispatch();
  Map decompose(std::int64_t levels);
  void write(std::uint32_t variable, std::uint64_t record, const Map& map, std::size_t first_value);
  void sync();

  Agenda& agenda_;
  const Model& model_;
  std::uint32_t number_;
  std::deque<Node>& nodes_;
  std::uint32_t home_;
  std::vector<double> staging_;  // the packed values of both maps, which every field shares
  std::map<std::uint32_t, Socket> sockets_;
  proto::JobId job_{};
  wire::JobLimits job_limits_;
  std::optional<client::Outbox> outbox_;
  Map surface_;
  Map volume_;
  proto::FileId file_{};
  std::uint64_t sync_ = 0;
  Thread messaging_thread_{agenda_, [this] { dispatch(); }};
};

}  // namespace millrace::test
