// The result of one trial of `millrace doctor`.
#pragma once

#include <cstdint>
#include <string>

namespace millrace::server::doctor {

enum class Verdict : std::uint8_t {
  ok,
  warning,  // costs speed or memory, or limits the size of a run
  problem,  // can lose data, or keeps the server from working
};

struct Finding {
  std::string text;
  Verdict verdict = Verdict::ok;
  std::string remedy;
};

inline Finding warning_unless(bool is_well, const std::string& text, const std::string& remedy) {
  return {.text = text, .verdict = is_well ? Verdict::ok : Verdict::warning, .remedy = is_well ? "" : remedy};
}

}  // namespace millrace::server::doctor
