#include "launch/tools/bench/values.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "launch/tools/maps/mixing.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"

namespace millrace::launch {
namespace {

constexpr std::uint64_t period = 1U << 20;

// The ramp's value at flat index i is (i + shift) mod 2^20.
std::uint64_t shift_of(std::size_t variable, std::uint64_t record) {
  return (1009 * variable + 7919 * record) % period;
}

// A smooth wave of period 1 between -1 and 1, which is cheaper to compute than a sine.
double wave(double turns) {
  const double u = 2 * (turns - std::floor(turns)) - 1;
  return 2.598 * u * (1 - u * u);
}

// Like a temperature: 190 to 310, smooth along every dimension, drifting from record to record, with noise.
class SmoothField {
 public:
  SmoothField(const proto::Shape& shape, std::size_t variable, std::uint64_t record)
      : columns_(shape.empty() ? 1 : shape.back()),
        rows_(shape.size() < 2 ? 1 : shape[shape.size() - 2]),
        cells_(proto::element_count(shape)),
        phase_(0.37 * static_cast<double>(variable) + 0.02 * static_cast<double>(record)),
        seed_(mix(variable << 32 | record)) {}

  double operator()(std::uint64_t index) const {
    const double x = ratio(index % columns_, columns_);
    const double y = ratio(index / columns_ % rows_, rows_);
    const double z = ratio(index - index % (columns_ * rows_), cells_);
    const double noise = ratio(mix(seed_ + index) >> 11, std::uint64_t{1} << 53) - 0.5;
    return 270 - 40 * z + 30 * wave(0.5 * y + phase_) + 9 * wave(2 * x + phase_) * wave(3 * y + z) +
           0.1 * noise;
  }

 private:
  static double ratio(std::uint64_t a, std::uint64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  }

  std::uint64_t columns_;
  std::uint64_t rows_;
  std::uint64_t cells_;
  double phase_;
  std::uint64_t seed_;
};

// Turns numbers into elements of any type, many at a time. Types too narrow for the ramp wrap around.
class Packer {
 public:
  Packer(Type type, std::byte* target) : type_(type), target_(target) { pending_.reserve(most_pending); }

  void add(double number) {
    pending_.push_back(number);
    if (pending_.size() == most_pending) {
      flush();
    }
  }

  void flush() {
    if (size_of(type_) < 4) {
      std::ranges::transform(pending_, pending_.begin(), [this](double number) { return narrowed(number); });
    }
    const Type stored = type_ == Type::text ? Type::int8 : type_;
    proto::convert(Type::float64, reinterpret_cast<const std::byte*>(pending_.data()), stored, target_,
                   pending_.size(), proto::default_fill(stored));
    target_ += pending_.size() * size_of(type_);
    pending_.clear();
  }

 private:
  static constexpr std::size_t most_pending = 4096;

  double narrowed(double number) const {
    const auto whole = static_cast<std::uint32_t>(number);
    return type_ == Type::text ? 'a' + whole % 26 : whole % (size_of(type_) == 1 ? 1U << 7 : 1U << 15);
  }

  Type type_;
  std::byte* target_;
  std::vector<double> pending_;
};

template <class Formula>
void generate(const RankPart& part, Type type, std::byte* target, const Formula& formula) {
  Packer packer(type, target);
  part.for_each_run([&](std::int64_t first, std::uint64_t count) {
    for (std::uint64_t cell = 0; cell < count; ++cell) {
      packer.add(first < 0 ? 0 : formula(static_cast<std::uint64_t>(first) + cell));
    }
  });
  packer.flush();
}

// The variables that have the same distribution and type, and so can use the same values.
using VariableGroups = std::map<std::pair<std::size_t, Type>, std::vector<std::size_t>>;

VariableGroups variable_groups(const Workload& workload) {
  VariableGroups groups;
  for (std::size_t variable = 0; variable < workload.schema.variables().size(); ++variable) {
    if (workload.writes(variable, 0)) {
      const Type type = workload.schema.variables()[variable].type;
      groups[{workload.assignment.of_array[variable], type}].push_back(variable);
    }
  }
  return groups;
}

struct ValueMemory {
  double bytes;      // of all ranks together
  bool overlapping;  // whether records are slices of common arrays
};

// Where a rank's cells are evenly spaced, shifting the ramp by a multiple of the spacing gives another slice
// of one longer array. Records can then overlap in memory, with one array for each remainder of the shift.
ValueMemory memory_for(const Workload& workload, const std::vector<std::size_t>& group) {
  const proto::Schema& schema = workload.schema;
  const Distribution& distribution = workload.distribution(group.front());
  double fields = 0;
  for (const std::size_t variable : group) {
    fields += static_cast<double>(record_count(schema, variable));
  }
  const auto width = static_cast<double>(size_of(schema.variables()[group.front()].type));
  const auto cells = static_cast<double>(proto::element_count(distribution.shape));
  const auto ranks =
      static_cast<double>(distribution.pattern == Pattern::whole ? 1 : workload.choice.clients);
  const auto stride = static_cast<double>(distribution.stride(workload.choice.clients));
  const double pointers = fields * sizeof(void*) * workload.choice.clients;
  const double separate = fields * cells * width;
  if (workload.request.field != Field::ramp || stride == 0) {
    return {.bytes = separate + pointers, .overlapping = false};
  }
  const auto largest_shift = static_cast<double>(
      std::min(period, 1009 * group.back() + std::uint64_t{7919} * workload.request.frames));
  const double overlapped = std::min(fields, stride) * (cells + ranks * largest_shift / stride) * width;
  return {.bytes = std::min(separate, overlapped) + pointers, .overlapping = overlapped < separate};
}

}  // namespace

void check_values_fit(const Workload& workload) {
  double bytes = 0;
  for (const auto& [key, group] : variable_groups(workload)) {
    bytes += memory_for(workload, group).bytes;
  }
  const auto memory = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > 0.8 * static_cast<double>(memory)) {
    proto::fail(ErrorCode::invalid, "the benchmark makes its values beforehand, which would take ",
                proto::format_size(static_cast<std::uint64_t>(std::min(bytes, 0x1p63))),
                " of this machine's ", proto::format_size(memory),
                "; choose a smaller run, or the ramp with --decomp block");
  }
}

RankValues::RankValues(const Workload& workload, const std::vector<RankPart>& parts) {
  for (std::size_t variable = 0; variable < workload.schema.variables().size(); ++variable) {
    const RankPart& part = parts[workload.assignment.of_array[variable]];
    variables_.push_back({.type = workload.schema.variables()[variable].type, .count = part.size()});
  }
  for (const auto& [key, group] : variable_groups(workload)) {
    const RankPart& part = parts[key.first];
    if (part.size() > 0 && memory_for(workload, group).overlapping) {
      make_overlapping(workload, group, part);
      continue;
    }
    for (const std::size_t variable : group) {
      make_separate(workload, variable, part);
    }
  }
}

void RankValues::make_overlapping(const Workload& workload, const std::vector<std::size_t>& variables,
                                  const RankPart& part) {
  const proto::Schema& schema = workload.schema;
  const Type type = variables_[variables.front()].type;
  const std::uint64_t stride = workload.distribution(variables.front()).stride(workload.choice.clients);
  const auto for_each_shift = [&](const auto& visit) {
    for (const std::size_t variable : variables) {
      for (std::uint64_t record = 0; record < record_count(schema, variable); ++record) {
        visit(variable, shift_of(variable, record));
      }
    }
  };
  std::map<std::uint64_t, std::uint64_t> furthest;  // by remainder
  for_each_shift([&](std::size_t, std::uint64_t shift) {
    furthest[shift % stride] = std::max(furthest[shift % stride], shift / stride);
  });

  const auto first_cell = static_cast<std::uint64_t>(part.cell_at(0));
  std::map<std::uint64_t, const std::byte*> arrays;
  for (const auto& [remainder, extra] : furthest) {
    std::byte* array = buffers_.emplace_back((part.size() + extra) * size_of(type)).data();
    Packer packer(type, array);
    for (std::uint64_t slot = 0; slot < part.size() + extra; ++slot) {
      packer.add(static_cast<double>((first_cell + remainder + slot * stride) % period));
    }
    packer.flush();
    arrays[remainder] = array;
  }
  for_each_shift([&](std::size_t variable, std::uint64_t shift) {
    variables_[variable].first.push_back(arrays[shift % stride] + shift / stride * size_of(type));
  });
}

void RankValues::make_separate(const Workload& workload, std::size_t variable, const RankPart& part) {
  const proto::Variable& wanted = workload.schema.variables()[variable];
  const std::uint64_t records = record_count(workload.schema, variable);
  const std::size_t record_bytes = part.size() * size_of(wanted.type);
  std::byte* target = buffers_.emplace_back(records * record_bytes).data();
  for (std::uint64_t record = 0; record < records; ++record, target += record_bytes) {
    if (workload.request.field == Field::smooth) {
      generate(part, wanted.type, target,
               SmoothField(workload.distribution(variable).shape, variable, record));
    } else {
      generate(part, wanted.type, target, [shift = shift_of(variable, record)](std::uint64_t index) {
        return static_cast<double>((index + shift) % period);
      });
    }
    variables_[variable].first.push_back(target);
  }
}

Input RankValues::of(std::size_t variable, std::uint64_t record) const {
  const Records& records = variables_[variable];
  return {records.type, records.first[record], records.count};
}

std::uint64_t RankValues::bytes() const {
  std::uint64_t total = 0;
  for (const std::vector<std::byte>& buffer : buffers_) {
    total += buffer.size();
  }
  return total;
}

}  // namespace millrace::launch
