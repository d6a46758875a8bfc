#include "server/storage/verified_backend.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include "proto/errors.hpp"
#include "server/codec/bit_round.hpp"

namespace millrace::server {
namespace {

class VerifiedBackend final : public Backend {
 public:
  VerifiedBackend(std::unique_ptr<Backend> inner, const Team& team, const proto::Schema& schema,
                  std::string name)
      : inner_(std::move(inner)), team_(team), schema_(schema), name_(std::move(name)) {}

  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override {
    std::vector<std::size_t> checksums;
    for (const Extent& extent : mine) {
      round(extent.variable, bytes_of(extent));
      checksums.push_back(checksum(extent));
    }
    inner_->write(variables, mine);
    for (const Extent& extent : mine) {
      // A read that brings nothing must not pass for one that brought the right values.
      std::ranges::for_each(bytes_of(extent), [](std::byte& byte) { byte = ~byte; });
    }
    read_back([&] { inner_->read(variables, mine); });
    team_.together([&] {
      for (std::size_t i = 0; i < mine.size(); ++i) {
        check(mine[i].variable, checksum(mine[i]) == checksums[i]);
      }
    });
  }

  void put(proto::VariableId variable, const proto::Slab& slab, std::string_view values) override {
    inner_->put(variable, slab, values);
    std::string stored;
    read_back([&] { stored = inner_->get(variable, slab); });
    std::string expected(values);
    round(variable, std::as_writable_bytes(std::span(expected)));
    team_.together([&] { check(variable, team_.rank() != 0 || stored == expected); });
  }

  void define() override { inner_->define(); }
  bool must_move_data() const override { return inner_->must_move_data(); }
  Layout layout(proto::VariableId variable) const override { return inner_->layout(variable); }
  bool fills_itself(proto::VariableId variable) const override { return inner_->fills_itself(variable); }
  void read(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override {
    inner_->read(variables, mine);
  }
  void read_ahead(const Extent& extent) override { inner_->read_ahead(extent); }
  std::string get(proto::VariableId variable, const proto::Slab& slab) override {
    return inner_->get(variable, slab);
  }
  void flush() override { inner_->flush(); }
  void close() override { inner_->close(); }
  void reopen(const std::filesystem::path& path) override { inner_->reopen(path); }

 private:
  // As the backend does. Rounding twice changes nothing more.
  void round(proto::VariableId id, std::span<std::byte> values) const {
    if (const proto::Variable& variable = schema_[id]; variable.encoding.keep_bits != 0) {
      codec::bit_round(variable.type, values, variable.encoding.keep_bits, proto::fill_value(variable),
                       variable.attributes);
    }
  }

  static void read_back(const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      proto::fail(ErrorCode::storage, "cannot read back what was written: ", error.what());
    }
  }

  std::span<std::byte> bytes_of(const Extent& extent) const {
    return {extent.data, extent.count * size_of(schema_[extent.variable].type)};
  }

  std::size_t checksum(const Extent& extent) const {
    const auto bytes = bytes_of(extent);
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  void check(proto::VariableId variable, bool same) const {
    if (!same) {
      proto::fail(ErrorCode::storage, "cannot write '", name_, "': variable '", schema_[variable].name,
                  "' reads back differently on aggregator ", team_.rank(), "; the file system may be full");
    }
  }

  std::unique_ptr<Backend> inner_;
  const Team& team_;
  const proto::Schema& schema_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Backend> verified(std::unique_ptr<Backend> backend, const Team& team,
                                  const proto::Schema& schema, std::string name) {
  return std::make_unique<VerifiedBackend>(std::move(backend), team, schema, std::move(name));
}

}  // namespace millrace::server
