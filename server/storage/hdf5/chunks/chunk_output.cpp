#include "server/storage/hdf5/chunks/chunk_output.hpp"

#include <algorithm>
#include <cstring>

#include "proto/base/errors.hpp"

namespace millrace::server::hdf5 {

void ChunkOutput::write(proto::VariableId variable, std::uint64_t address, std::span<const std::byte> bytes) {
  if (!forwards()) {
    write_bytes(nc_file_, variable, address, bytes);
    return;
  }
  const BackendOptions& options = nc_file_.file().options();
  const AggregatorGroup& group = nc_file_.file().group();
  while (!bytes.empty()) {
    const std::size_t size =
        std::min<std::uint64_t>(bytes.size(), options.stripe_size - address % options.stripe_size);
    const std::uint32_t writer =
        writer_of_stripe(address / options.stripe_size, options.targets, group.size());
    if (writer == group.rank()) {
      write_bytes(nc_file_, variable, address, bytes.first(size));
    } else {
      Backlog& backlog = backlogs_[writer];
      backlog.bytes.append(reinterpret_cast<const char*>(bytes.data()), size);
      backlog.headers.push_back({.variable = index_of(variable), .address = address, .size = size});
    }
    address += size;
    bytes = bytes.subspan(size);
  }
}

std::string ChunkOutput::take_message(Backlog& backlog, std::uint64_t most_bytes) {
  std::string message;
  while (most_bytes > 0 && !backlog.headers.empty()) {
    Header& rest = backlog.headers.front();
    const Header part{
        .variable = rest.variable, .address = rest.address, .size = std::min(rest.size, most_bytes)};
    message.append(reinterpret_cast<const char*>(&part), sizeof part)
        .append(backlog.bytes, backlog.sent, part.size);
    backlog.sent += part.size;
    most_bytes -= part.size;
    rest.address += part.size;
    rest.size -= part.size;
    if (rest.size == 0) {
      backlog.headers.pop_front();
    }
  }
  return message;
}

void ChunkOutput::store_message(const std::string& message) {
  for (std::span<const std::byte> rest = std::as_bytes(std::span(message)); !rest.empty();) {
    Header header;
    std::memcpy(&header, rest.data(), sizeof header);
    write_bytes(nc_file_, static_cast<proto::VariableId>(header.variable), header.address,
                rest.subspan(sizeof header, header.size));
    rest = rest.subspan(sizeof header + header.size);
  }
}

// The bundles of all aggregators may begin on the same target, so one writer may receive far more than a
// bundle.
void ChunkOutput::finish_bundle(std::uint64_t round_bytes, proto::FirstFailure& failure) {
  if (!forwards()) {
    return;
  }
  const AggregatorGroup& group = nc_file_.file().group();
  std::vector<std::uint64_t> incoming(group.size() + 1);
  for (const auto& [writer, backlog] : backlogs_) {
    incoming[writer] = backlog.bytes.size();
  }
  // Aggregator 0's `round_bytes` holds for all, because nodes with different cores have different bundle
  // sizes.
  incoming.back() = group.rank() == 0 ? round_bytes : 0;
  group.sum(incoming);
  const std::uint64_t most_incoming = std::ranges::max(std::span(incoming).first(group.size()));
  const std::uint64_t rounds = proto::divide_up(most_incoming, std::max<std::uint64_t>(1, incoming.back()));
  for (std::uint64_t round = 0; round < rounds; ++round) {
    std::vector<std::string> outgoing(group.size());
    failure.unless_failed([&] {
      for (auto& [writer, backlog] : backlogs_) {
        outgoing[writer] = take_message(backlog, proto::divide_up(backlog.bytes.size(), rounds));
      }
    });
    for (const std::string& message : group.all_to_all(outgoing)) {
      failure.unless_failed([&] { store_message(message); });
    }
  }
  backlogs_.clear();
}

}  // namespace millrace::server::hdf5
