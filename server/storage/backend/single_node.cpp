#include "server/storage/backend/single_node.hpp"

#include "server/storage/backend/broadcast_schema.hpp"

namespace millrace::server {
namespace {

class SingleNodeBackend final : public Backend {
 public:
  // `inner` is null except on aggregator 0.
  SingleNodeBackend(const AggregatorGroup& group, std::unique_ptr<Backend> inner, const proto::Schema& schema,
                    bool& cannot_shut_down, const Driver& driver)
      : group_(group),
        inner_(std::move(inner)),
        schema_(schema),
        wedged_(cannot_shut_down),
        driver_(driver) {}

  void define() override {
    on_first([&] { inner_->define(); });
    if (revision_ != schema_.revision()) {
      broadcast_fills_itself();
    }
  }

  void broadcast_fills_itself() {
    revision_ = schema_.revision();
    fills_itself_.assign(schema_.variables().size(), 0);
    for (std::uint32_t number = 0; inner_ && number < fills_itself_.size(); ++number) {
      fills_itself_[number] = inner_->fills_itself(proto::VariableId{number}) ? 1 : 0;
    }
    group_.maximum(fills_itself_);
  }

  bool must_move_data() const override { return true_on_any(inner_ && inner_->must_move_data()); }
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

  void advise_of_read(const ValueRun& value_run) override {
    if (inner_) {
      inner_->advise_of_read(value_run);
    }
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
  bool true_on_any(bool answer) const {
    std::uint64_t number = answer ? 1 : 0;
    group_.maximum({&number, 1});
    return number != 0;
  }

  void on_first(const std::function<void()>& work) {
    try {
      group_.on_first(work);
    } catch (const Error&) {
      wedged_ = true_on_any(driver_.cannot_shut_down());
      throw;
    }
  }

  const AggregatorGroup& group_;
  std::unique_ptr<Backend> inner_;
  const proto::Schema& schema_;
  bool& wedged_;
  const Driver& driver_;
  std::optional<std::uint64_t> revision_;
  std::vector<std::uint64_t> fills_itself_;  // by variable
};

class SingleNodeDriver final : public Driver {
 public:
  SingleNodeDriver(const AggregatorGroup& group, std::unique_ptr<Driver> alone)
      : group_(group), alone_(std::move(alone)) {}

  std::unique_ptr<Backend> create(const BackendOptions& options, const proto::Schema& schema) override {
    std::unique_ptr<Backend> inner;
    group_.on_first([&] { inner = alone_->create(for_one_node(options), schema); });
    return std::make_unique<SingleNodeBackend>(group_, std::move(inner), schema, wedged_, *alone_);
  }

  std::unique_ptr<Backend> open(const BackendOptions& options, proto::Schema& schema) override {
    std::unique_ptr<Backend> inner;
    group_.on_first([&] { inner = alone_->open(for_one_node(options), schema); });
    broadcast_schema(group_, schema);
    auto backend = std::make_unique<SingleNodeBackend>(group_, std::move(inner), schema, wedged_, *alone_);
    backend->broadcast_fills_itself();
    return backend;
  }

  bool cannot_shut_down() const override { return wedged_; }

 private:
  static BackendOptions for_one_node(BackendOptions options) {
    options.caching = Caching::shared;
    options.targets = 0;
    return options;
  }

  const AggregatorGroup& group_;
  std::unique_ptr<Driver> alone_;
  bool wedged_ = false;
};

}  // namespace

std::unique_ptr<Driver> single_node_driver(const AggregatorGroup& group, std::unique_ptr<Driver> alone) {
  return std::make_unique<SingleNodeDriver>(group, std::move(alone));
}

}  // namespace millrace::server
