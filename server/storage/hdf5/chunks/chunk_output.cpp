#include "server/storage/hdf5/chunks/chunk_output.hpp"

#include <algorithm>
#include <cstring>

namespace millrace::server::hdf5 {
namespace {

struct ForwardedBytes {
  std::uint64_t variable = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

}  // namespace

ChunkOutput::ChunkOutput(Store& store)
    : store_(store), outgoing_(store.file().options().targets > 1 ? store.file().team().size() : 0) {}

void ChunkOutput::write(proto::VariableId variable, std::uint64_t address, std::span<const std::byte> bytes) {
  if (!forwards()) {
    write_bytes(store_, variable, address, bytes);
    return;
  }
  const BackendOptions& options = store_.file().options();
  const Team& team = store_.file().team();
  while (!bytes.empty()) {
    const std::size_t size =
        std::min<std::uint64_t>(bytes.size(), options.stripe_size - address % options.stripe_size);
    const std::uint32_t writer =
        writer_of_stripe(address / options.stripe_size, options.targets, team.size());
    if (writer == team.rank()) {
      write_bytes(store_, variable, address, bytes.first(size));
    } else {
      const ForwardedBytes header{.variable = index_of(variable), .address = address, .size = size};
      outgoing_[writer].append(reinterpret_cast<const char*>(&header), sizeof header);
      outgoing_[writer].append(reinterpret_cast<const char*>(bytes.data()), size);
    }
    address += size;
    bytes = bytes.subspan(size);
  }
}

void ChunkOutput::finish_batch(FirstFailure& failure) {
  if (!forwards()) {
    return;
  }
  const std::vector<std::string> incoming = store_.file().team().all_to_all(outgoing_);
  outgoing_ = std::vector<std::string>(outgoing_.size());
  failure.unless_failed([&] {
    for (const std::string& message : incoming) {
      for (std::span<const std::byte> rest = std::as_bytes(std::span(message)); !rest.empty();) {
        ForwardedBytes header;
        std::memcpy(&header, rest.data(), sizeof header);
        write_bytes(store_, static_cast<proto::VariableId>(header.variable), header.address,
                    rest.subspan(sizeof header, header.size));
        rest = rest.subspan(sizeof header + header.size);
      }
    }
  });
}

}  // namespace millrace::server::hdf5
