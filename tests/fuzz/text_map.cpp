// ParallelIO's text form of a decomposition.
#include <string>

#include "millrace/types.hpp"
#include "tests/fuzz/promises.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace millrace;
  const std::string text(reinterpret_cast<const char*>(data), size);
  launch::Map map;
  try {
    map = launch::parse_text_map(text);
  } catch (const Error& error) {
    fuzz::promise(std::string_view(error.what()).starts_with("line "), "an error names its line");
    return 0;
  }
  fuzz::check_map(map);

  std::string from_windows;
  for (const char each : text) {
    from_windows += each == '\n' ? "\r\n" : std::string(1, each);
  }
  fuzz::promise(launch::parse_text_map(from_windows).ranks == map.ranks, "line endings make no difference");
  return 0;
}
