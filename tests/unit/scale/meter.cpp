#include "tests/unit/scale/meter.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

#include "tests/unit/simulation/agenda.hpp"

namespace millrace::test {
namespace {

std::array<Usage, 1U << 18> usages;

// It precedes each allocation, so that the bytes go back to the process that took them.
struct alignas(std::max_align_t) Tag {
  std::uint64_t bytes;
  std::uint32_t process;
};

}  // namespace

std::span<Usage> usage_by_process() {
  return usages;
}

void restart_counting() {
  for (Usage& usage : usages) {
    usage = {.held = usage.held, .most_held = usage.held};
  }
}

void count_message(std::uint32_t process, std::uint64_t bytes) {
  ++usages.at(process).messages;
  usages.at(process).bytes += bytes;
}

}  // namespace millrace::test

// NOLINTBEGIN(cppcoreguidelines-no-malloc): this is the allocator.
void* operator new(std::size_t bytes) {
  using namespace millrace::test;
  auto* const tag = static_cast<Tag*>(std::malloc(sizeof(Tag) + bytes));
  if (tag == nullptr) {
    throw std::bad_alloc();
  }
  *tag = {.bytes = bytes, .process = Agenda::running};
  Usage& usage = usages.at(tag->process);
  usage.most_held = std::max(usage.most_held, usage.held += bytes);
  return tag + 1;
}

void* operator new(std::size_t bytes, const std::nothrow_t& /*unused*/) noexcept try {
  return operator new(bytes);
} catch (const std::exception&) {
  return nullptr;
}

void operator delete(void* memory) noexcept {
  using namespace millrace::test;
  if (memory != nullptr) {
    Tag* const tag = static_cast<Tag*>(memory) - 1;
    usages[tag->process].held -= tag->bytes;
    std::free(tag);
  }
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  operator delete(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc)
