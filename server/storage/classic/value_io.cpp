#include "server/storage/classic/value_io.hpp"

#include <algorithm>
#include <map>

#include "proto/base/byte_order.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/shares.hpp"
#include "server/storage/classic/outline.hpp"
#include "server/storage/values/sieve.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::uint64_t largest_part = 512U << 10;  // half of a usual second-level cache
constexpr std::uint64_t smallest_part = 4096;

// For messages: "write variables 'T' to 'Q' of".
std::string action_on(std::string_view verb, const proto::Schema& schema, std::span<const ValueRun> run) {
  const proto::VariableId first = run.front().variable;
  const proto::VariableId last = run.back().variable;
  return std::string(verb) +
         (first == last ? " variable '" : " variables '" + schema[first].name + "' to '") +
         schema[last].name + "' of";
}

}  // namespace

ClassicValueIo::ClassicValueIo(const Descriptor& file, const BackendOptions& options,
                               const proto::Schema& schema, const Geometry& geometry, std::uint64_t records,
                               std::vector<std::byte>& buffer)
    : file_(file),
      name_(options.name),
      schema_(schema),
      geometry_(geometry),
      records_(records),
      part_bytes_(std::clamp(options.scratch_bytes / 2, smallest_part, largest_part) / smallest_part *
                  smallest_part),
      buffer_(buffer) {
  buffer_.resize(part_bytes_ + sizeof(double));  // an element may straddle the part's end
}

// Calls `transfer(run, address, bytes)` for neighbouring runs that begin within one aligned part.
template <class Transfer>
void ClassicValueIo::for_each_run(std::span<const ValueRun> value_runs, Transfer transfer) {
  std::vector<ValueRun> run;
  proto::Range bytes;
  const auto end_run = [&] {
    if (!run.empty()) {
      transfer(run, bytes.begin, std::span(buffer_).first(bytes.size()));
    }
    run.clear();
  };
  for (const ValueRun& value_run : value_runs) {
    const std::uint64_t width = geometry_.element_bytes(value_run.variable);
    for (std::uint64_t done = 0; done < value_run.count;) {
      const std::uint64_t address = geometry_.address(value_run) + done * width;
      if (run.empty() || address != bytes.end || address / part_bytes_ != bytes.begin / part_bytes_) {
        end_run();
        bytes.begin = address;
      }
      const std::uint64_t count =
          std::min(value_run.count - done, proto::divide_up(part_bytes_ - address % part_bytes_, width));
      run.push_back(value_run.part(done, count, width));
      bytes.end = address + count * width;
      done += count;
    }
  }
  end_run();
}

void ClassicValueIo::write(std::span<const ValueRun> value_runs) {
  for_each_run(value_runs, [&](std::span<const ValueRun> run, std::uint64_t address,
                               std::span<std::byte> bytes) {
    std::byte* next = bytes.data();
    for (const ValueRun& value_run : run) {
      const std::uint64_t width = geometry_.element_bytes(value_run.variable);
      if (value_run.pieces != nullptr) {
        value_run.copy_to(next, width);
      }
      proto::swap_bytes(value_run.pieces != nullptr ? next : value_run.data, next, value_run.count, width);
      next += value_run.count * width;
    }
    file_.write(bytes, address, action_on("write", schema_, run), name_);
  });
}

// In the order of addresses, so that a kill leaves no gap before the end of the file.
void ClassicValueIo::fill_from(std::uint64_t address) {
  std::map<std::uint64_t, ValueRun> last_records;
  for (std::uint32_t number = 0; number < geometry_.variables(); ++number) {
    const proto::VariableId id{number};
    if (!schema_.has_records(id) || records_ > 0) {
      const ValueRun whole{.variable = id,
                           .record = schema_.has_records(id) ? records_ - 1 : 0,
                           .count = proto::element_count(schema_.record_shape(id))};
      last_records.emplace(geometry_.address(whole), whole);
    }
  }
  std::vector<std::byte> values(part_bytes_);
  for (const auto& [begin, whole] : last_records) {
    const std::uint64_t width = geometry_.element_bytes(whole.variable);
    proto::fill_with(values, proto::fill_value(schema_[whole.variable]));
    ValueRun part = whole;
    part.data = values.data();
    for (part.first = (std::max(address, begin) - begin) / width; part.first < whole.count;
         part.first += part.count) {
      part.count = std::min(whole.count - part.first, part_bytes_ / width);
      write({&part, 1});
    }
  }
}

void ClassicValueIo::read(std::span<const ValueRun> value_runs) {
  bool whole = true;
  std::uint64_t end = 0;
  for_each_run(value_runs, [&](std::span<const ValueRun> run, std::uint64_t address,
                               std::span<std::byte> bytes) {
    if (whole) {
      whole = file_.read_into(bytes, address, action_on("read", schema_, run), name_) == bytes.size();
    }
    end = std::max(end, address + bytes.size());
    std::byte* next = bytes.data();
    for (const ValueRun& value_run : run) {
      const std::uint64_t width = geometry_.element_bytes(value_run.variable);
      proto::swap_bytes(next, value_run.pieces != nullptr ? next : value_run.data, value_run.count, width);
      if (value_run.pieces != nullptr) {
        value_run.copy_from(next, width);
      }
      next += value_run.count * width;
    }
  });
  if (!whole) {
    check_length(file_, end, geometry_.data_end(records_), name_);
    proto::fail(ErrorCode::storage, "cannot read '", name_, "': the file system ends it before byte ", end);
  }
}

std::string ClassicValueIo::read_slab(proto::VariableId variable, const proto::Slab& slab) {
  std::string values(proto::element_count(slab.count) * geometry_.element_bytes(variable), '\0');
  for_each_value_runs(schema_, variable, slab, reinterpret_cast<std::byte*>(values.data()),
                      [&](std::span<const ValueRun> value_runs) { read(value_runs); });
  return values;
}

void ClassicValueIo::put(proto::VariableId variable, const Slabs& slabs) {
  const auto write_slab = [&](const proto::Slab& slab, std::string_view values) {
    for_each_value_runs(schema_, variable, slab,
                        reinterpret_cast<std::byte*>(const_cast<char*>(values.data())),
                        [&](std::span<const ValueRun> value_runs) { write(value_runs); });
  };
  for (const auto& [slab, values] : slabs.parts) {
    if (const auto sieve = slabs.among_stored ? Sieve::of(schema_, variable, slab) : std::nullopt) {
      sieve->put(values, std::bind_front(&ClassicValueIo::read_slab, this, variable), write_slab);
    } else {
      write_slab(slab, values);
    }
  }
}

std::vector<std::string> ClassicValueIo::get(proto::VariableId variable, const Slabs& slabs) {
  const auto read_part = std::bind_front(&ClassicValueIo::read_slab, this, variable);
  std::vector<std::string> all;
  for (const Slabs::Part& part : slabs.parts) {
    const std::optional<Sieve> sieve = Sieve::of(schema_, variable, part.slab);
    all.push_back(sieve ? sieve->get(read_part) : read_part(part.slab));
  }
  return all;
}

}  // namespace millrace::server::classic
