#include "server/storage/backend/single_node.hpp"

#include "server/storage/backend/broadcast_schema.hpp"

namespace millrace::server {
namespace {

class SingleNodeBackend final : public FormatBackend {
 public:
  SingleNodeBackend(const AggregatorGroup& group, const Driver& alone, BackendOptions options,
                    proto::Schema& schema)
      : group_(group), schema_(schema), cannot_shut_down_(*options.cannot_shut_down) {
    options.caching = Caching::shared;
    options.targets = 0;
    group.on_first([&] { inner_ = alone(options, schema); });
    if (options.exists) {
      broadcast_schema(group, schema);
      broadcast_fills_itself();
    }
  }

  void define() override {
    on_first([&] { inner_->define(); });
    if (revision_ != schema_.revision()) {
      broadcast_fills_itself();
    }
  }

  bool must_move_data() const override { return group_.any(inner_ && inner_->must_move_data()); }
  bool fills_itself(proto::VariableId variable) const override {
    return fills_itself_[index_of(variable)] != 0;
  }

  Layout layout(proto::VariableId variable) const override {
    return {.space = index_of(variable) + 1,
            .record_stride =
                proto::element_count(schema_.record_shape(variable)) * size_of(schema_[variable].type),
            .only_writer = 0};
  }

  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override {
    on_first([&] { inner_->write(variables, mine); });
  }

  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override {
    on_first([&] { inner_->read(variables, mine); });
  }

  void put(proto::VariableId variable, const Slabs& slabs) override {
    on_first([&] { inner_->put(variable, slabs); });
  }

  std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs) override {
    std::vector<std::string> values;
    on_first([&] { values = inner_->get(variable, slabs); });
    return values;
  }

  void flush() override {
    on_first([&] { inner_->flush(); });
  }

  void close() override {
    on_first([&] { inner_->close(); });
  }

  void suspend() override {
    on_first([&] { inner_->suspend(); });
  }

  void reopen(const std::filesystem::path& path) override {
    on_first([&] { inner_->reopen(path); });
  }

 private:
  void broadcast_fills_itself() {
    revision_ = schema_.revision();
    fills_itself_.assign(schema_.variables().size(), 0);
    for (std::uint32_t number = 0; inner_ && number < fills_itself_.size(); ++number) {
      fills_itself_[number] = inner_->fills_itself(proto::VariableId{number}) ? 1 : 0;
    }
    group_.maximum(fills_itself_);
  }

  void on_first(const std::function<void()>& work) {
    try {
      group_.on_first(work);
    } catch (const Error&) {
      cannot_shut_down_ = group_.any(cannot_shut_down_);
      throw;
    }
  }

  const AggregatorGroup& group_;
  std::unique_ptr<FormatBackend> inner_;  // null except on aggregator 0
  const proto::Schema& schema_;
  bool& cannot_shut_down_;
  std::optional<std::uint64_t> revision_;
  std::vector<std::uint64_t> fills_itself_;  // by variable
};

}  // namespace

Driver single_node_driver(const AggregatorGroup& group, Driver alone) {
  return [&group, alone = std::move(alone)](const BackendOptions& options, proto::Schema& schema) {
    return std::make_unique<SingleNodeBackend>(group, alone, options, schema);
  };
}

}  // namespace millrace::server
