#include "server/storage/backend/verified_backend.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "proto/base/errors.hpp"
#include "server/codec/bit_round.hpp"

namespace millrace::server {
namespace {

class VerifiedBackend final : public FormatBackend {
 public:
  VerifiedBackend(std::unique_ptr<FormatBackend> inner, const AggregatorGroup& group,
                  const proto::Schema& schema, std::string name, std::uint64_t scratch_bytes)
      : inner_(std::move(inner)),
        group_(group),
        schema_(schema),
        name_(std::move(name)),
        pass_bytes_(std::clamp<std::uint64_t>(scratch_bytes / 4, 4096, 8U << 20) / sizeof(double) *
                    sizeof(double)) {}

  void write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override {
    std::vector<Sample> samples = samples_of(mine);
    inner_->write(variables, mine);
    read_back_elsewhere(variables, std::move(samples));
  }

  // Later parts of merged puts may overwrite earlier ones, so each is read back before the next is written.
  void put(proto::VariableId variable, const Slabs& slabs) override {
    const std::uint64_t parts = group_.largest(group_.rank() == 0 ? slabs.parts.size() : 0);
    for (std::size_t number = 0; number < parts; ++number) {
      Slabs part{.bounds = slabs.bounds, .merged = slabs.merged};
      if (group_.rank() == 0) {
        part.parts = {slabs.parts[number]};
      }
      inner_->put(variable, part);
      if (schema_[variable].type == Type::string) {
        read_back_strings(variable, part);
      } else {
        read_back_numbers(variable, part);
      }
    }
  }

  void define() override { inner_->define(); }
  bool must_move_data() const override { return inner_->must_move_data(); }
  Layout layout(proto::VariableId variable) const override { return inner_->layout(variable); }
  bool fills_itself(proto::VariableId variable) const override { return inner_->fills_itself(variable); }
  void read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) override {
    inner_->read(variables, mine);
  }
  std::vector<std::string> get(proto::VariableId variable, const Slabs& slabs) override {
    return inner_->get(variable, slabs);
  }
  void flush_to_peers() override { inner_->flush_to_peers(); }
  void flush() override { inner_->flush(); }
  void close() override { inner_->close(); }
  void suspend() override { inner_->suspend(); }
  void reopen(const std::filesystem::path& path) override { inner_->reopen(path); }

 private:
  // The position and checksum of written elements. It is sent to the aggregator that reads them back.
  struct Sample {
    std::uint64_t variable = 0;
    std::uint64_t record = 0;
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    std::uint64_t checksum = 0;

    ValueRun at(std::byte* data) const {
      return {.variable = static_cast<proto::VariableId>(variable),
              .record = record,
              .first = first,
              .count = count,
              .data = data};
    }
  };

  std::size_t width_of(const ValueRun& value_run) const { return size_of(schema_[value_run.variable].type); }

  // No sample is larger than one pass.
  std::vector<Sample> samples_of(std::span<const ValueRun> value_runs) const {
    std::vector<Sample> samples;
    std::vector<std::byte> buffer;
    for (const ValueRun& value_run : value_runs) {
      const std::size_t width = width_of(value_run);
      for (std::uint64_t done = 0; done < value_run.count; done += pass_bytes_ / width) {
        const ValueRun part =
            value_run.part(done, std::min(value_run.count - done, pass_bytes_ / width), width);
        buffer.resize(part.count * width);
        part.copy_to(buffer.data(), width);
        round(part.variable, buffer);
        samples.push_back({.variable = index_of(part.variable),
                           .record = part.record,
                           .first = part.first,
                           .count = part.count,
                           .checksum = checksum(buffer)});
      }
    }
    return samples;
  }

  // Gives the samples to the next aggregator and takes those of the one before. Those of a variable that only
  // this aggregator can reach stay here.
  std::vector<Sample> pass_on(std::vector<Sample> samples) const {
    if (group_.size() == 1) {
      return samples;
    }
    const auto stays = [&](const Sample& sample) {
      return layout(sample.at(nullptr).variable).only_writer.has_value();
    };
    const std::span<Sample> leaving = std::ranges::stable_partition(samples, stays);
    const auto shift = [&](std::span<std::byte> out, std::span<std::byte> in) {
      const AggregatorGroup::PeerBuffer send{.peer = (group_.rank() + 1) % group_.size(), .bytes = out};
      const AggregatorGroup::PeerBuffer receive{.peer = (group_.rank() + group_.size() - 1) % group_.size(),
                                                .bytes = in};
      group_.exchange({&send, 1}, {&receive, 1});
    };
    std::array<std::uint64_t, 1> sent{leaving.size()};
    std::array<std::uint64_t, 1> arriving{};
    shift(std::as_writable_bytes(std::span(sent)), std::as_writable_bytes(std::span(arriving)));
    std::vector<Sample> taken(arriving[0]);
    shift(std::as_writable_bytes(leaving), std::as_writable_bytes(std::span(taken)));
    taken.insert(taken.end(), samples.data(), leaving.data());
    return taken;
  }

  std::uint64_t room_for(const Sample& sample) const {
    return proto::divide_up(sample.count * width_of(sample.at(nullptr)), sizeof(double)) * sizeof(double);
  }

  // Cuts the samples into passes, each read back in one call. Every aggregator gets the same number of
  // passes.
  std::vector<std::vector<Sample>> plan_passes(std::span<const Sample> samples) const {
    std::vector<std::vector<Sample>> passes;
    std::uint64_t room = 0;
    for (const Sample& sample : samples) {
      if (room_for(sample) > room) {
        passes.emplace_back();
        room = pass_bytes_;
      }
      passes.back().push_back(sample);
      room -= room_for(sample);
    }
    passes.resize(group_.largest(passes.size()));
    return passes;
  }

  void read_back_elsewhere(std::span<const proto::VariableId> variables, std::vector<Sample> written) {
    inner_->flush_to_peers();
    for (const std::vector<Sample>& pass : plan_passes(pass_on(std::move(written)))) {
      // The buffer starts as a pattern, so that a read that delivers nothing fails the comparison.
      const auto room = [this](const Sample& sample) { return room_for(sample); };
      std::vector buffer(std::transform_reduce(pass.begin(), pass.end(), std::uint64_t{0}, std::plus(), room),
                         std::byte{0xa5});
      std::vector<ValueRun> stored;
      std::byte* next = buffer.data();
      for (const Sample& sample : pass) {
        stored.push_back(sample.at(next));
        next += room_for(sample);
      }
      read_back([&] { inner_->read(variables, stored); });
      group_.together([&] {
        for (std::size_t i = 0; i < pass.size(); ++i) {
          check(stored[i].variable,
                checksum({stored[i].data, stored[i].count * width_of(stored[i])}) == pass[i].checksum);
        }
      });
    }
  }

  void read_back_numbers(proto::VariableId variable, const Slabs& put) {
    std::vector<Sample> samples;
    for (const Slabs::Part& part : put.parts) {
      std::string values(part.values);
      for_each_value_runs(schema_, variable, part.slab, reinterpret_cast<std::byte*>(values.data()),
                          [&](std::span<const ValueRun> value_runs) {
                            std::ranges::copy(samples_of(value_runs), std::back_inserter(samples));
                          });
    }
    read_back_elsewhere({&variable, 1}, std::move(samples));
  }

  // Only aggregator 0 can read strings.
  void read_back_strings(proto::VariableId variable, const Slabs& put) {
    std::vector<std::string> stored;
    read_back([&] { stored = inner_->get(variable, put); });
    group_.on_first([&] { check(variable, stored.front() == put.parts.front().values); });
  }

  // Rounds as the backend does. Values that are rounded already do not change.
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

  static std::uint64_t checksum(std::span<const std::byte> bytes) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  void check(proto::VariableId variable, bool same) const {
    if (!same) {
      proto::fail(ErrorCode::storage, "cannot write '", name_, "': variable '", schema_[variable].name,
                  "' reads back differently on aggregator ", group_.rank(), "; the file system may be full");
    }
  }

  std::unique_ptr<FormatBackend> inner_;
  const AggregatorGroup& group_;
  const proto::Schema& schema_;
  std::string name_;
  std::uint64_t pass_bytes_;
};

}  // namespace

std::unique_ptr<FormatBackend> verified(std::unique_ptr<FormatBackend> backend, const AggregatorGroup& group,
                                        const proto::Schema& schema, std::string name,
                                        std::uint64_t scratch_bytes) {
  return std::make_unique<VerifiedBackend>(std::move(backend), group, schema, std::move(name), scratch_bytes);
}

}  // namespace millrace::server
