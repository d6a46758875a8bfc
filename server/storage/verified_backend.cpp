#include "server/storage/verified_backend.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "proto/errors.hpp"
#include "server/codec/bit_round.hpp"

namespace millrace::server {
namespace {

class VerifiedBackend final : public Backend {
 public:
  VerifiedBackend(std::unique_ptr<Backend> inner, const Team& team, const proto::Schema& schema,
                  std::string name, std::uint64_t scratch_bytes)
      : inner_(std::move(inner)),
        team_(team),
        schema_(schema),
        name_(std::move(name)),
        pass_bytes_(std::clamp<std::uint64_t>(scratch_bytes / 4, 4096, 8U << 20)) {}

  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) override {
    const std::vector<std::vector<Extent>> passes = plan_passes(mine);
    std::vector<std::byte> buffer;
    std::vector<std::size_t> checksums;
    for (const std::vector<Extent>& pass : passes) {
      for (const Extent& extent : pass) {
        const Extent copy = placed({&extent, 1}, buffer).front();
        extent.copy_to(copy.data, width_of(extent));
        round(extent.variable, bytes_of(copy));
        checksums.push_back(checksum(copy));
      }
    }
    inner_->write(variables, mine);
    auto expected = checksums.begin();
    for (const std::vector<Extent>& pass : passes) {
      const std::vector<Extent> stored = placed(pass, buffer);
      // A read that brings nothing must not pass for one that brought the right values.
      std::ranges::fill(buffer, std::byte{0xa5});
      read_back([&] { inner_->read(variables, stored); });
      team_.together([&] {
        for (const Extent& extent : stored) {
          check(extent.variable, checksum(extent) == *expected++);
        }
      });
    }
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
  std::size_t width_of(const Extent& extent) const { return size_of(schema_[extent.variable].type); }

  // Cuts the extents into lists that are read back at once. Every aggregator gets as many lists.
  std::vector<std::vector<Extent>> plan_passes(std::span<const Extent> extents) const {
    std::vector<std::vector<Extent>> passes;
    std::uint64_t room = 0;
    for (const Extent& extent : extents) {
      const std::size_t width = width_of(extent);
      for (std::uint64_t done = 0; done < extent.count;) {
        const std::uint64_t count = std::min(extent.count - done, pass_bytes_ / width);
        if (count * width > room) {
          passes.emplace_back();
          room = pass_bytes_;
        }
        passes.back().push_back(extent.part(done, count, width));
        room -= count * width;
        done += count;
      }
    }
    std::uint64_t most = passes.size();
    team_.maximum({&most, 1});
    passes.resize(most);
    return passes;
  }

  // The same elements, with room for their values in `buffer`.
  std::vector<Extent> placed(std::span<const Extent> extents, std::vector<std::byte>& buffer) const {
    const auto room_for = [&](const Extent& extent) {
      return proto::divide_up(extent.count * width_of(extent), sizeof(double)) * sizeof(double);
    };
    buffer.resize(
        std::transform_reduce(extents.begin(), extents.end(), std::size_t{0}, std::plus(), room_for));
    std::vector<Extent> copies;
    std::byte* next = buffer.data();
    for (const Extent& extent : extents) {
      copies.push_back({extent.variable, extent.record, extent.first, extent.count, next});
      next += room_for(extent);
    }
    return copies;
  }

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
    return {extent.data, extent.count * width_of(extent)};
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
  std::uint64_t pass_bytes_;
};

}  // namespace

std::unique_ptr<Backend> verified(std::unique_ptr<Backend> backend, const Team& team,
                                  const proto::Schema& schema, std::string name,
                                  std::uint64_t scratch_bytes) {
  return std::make_unique<VerifiedBackend>(std::move(backend), team, schema, std::move(name), scratch_bytes);
}

}  // namespace millrace::server
