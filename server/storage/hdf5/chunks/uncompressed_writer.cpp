#include "server/storage/hdf5/chunks/uncompressed_writer.hpp"

#include <algorithm>

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t least_unbuffered_bytes = 64U << 10;  // copying these costs more than a system call

}  // namespace

void UncompressedWriter::write(const ChunkTask& task) {
  const std::size_t width = nc_file_.element_bytes(task.variable);
  for (const BoxValues* block : task.blocks) {
    for_each_run(overlap(nc_file_, task, *block), task.chunk, block->box,
                 [&](std::uint64_t in_chunk, std::uint64_t in_block, std::uint64_t count) {
                   write_run(task.variable, *block, {.begin = in_block, .end = in_block + count},
                             task.location.address + in_chunk * width);
                 });
  }
}

void UncompressedWriter::write_run(proto::VariableId variable, const BoxValues& block, proto::Range elements,
                                   std::uint64_t address) {
  const std::size_t width = nc_file_.element_bytes(variable);
  const bool ready = block.pieces == nullptr && nc_file_.schema()[variable].encoding.keep_bits == 0;
  if (ready && elements.size() * width >= least_unbuffered_bytes) {
    output_.write(variable, address, {block.data + elements.begin * width, elements.size() * width});
    return;
  }
  while (!elements.empty()) {
    // Pieces may rely on their target being aligned for the element's type.
    if (address != address_ + used_ || buffer_.size() - used_ < width || used_ % width != 0) {
      finish();
    }
    if (used_ == 0) {
      address_ = address;
      variable_ = variable;
    }
    const std::uint64_t count = std::min<std::uint64_t>(elements.size(), (buffer_.size() - used_) / width);
    const std::span<std::byte> values = buffer_.subspan(used_, count * width);
    block.copy_to(values.data(), elements.begin, count, width);
    round_values(nc_file_, variable, values);
    used_ += values.size();
    address += values.size();
    elements.begin += count;
  }
}

void UncompressedWriter::finish() {
  output_.write(variable_, address_, buffer_.first(std::exchange(used_, 0)));
}

}  // namespace millrace::server::hdf5
