#include "launch/supervise/dry_run.hpp"

#include <algorithm>
#include <cctype>

#include "launch/supervise/sidecar.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) {
    return word;
  }
  // Within $'...', a shell turns the escapes of printable() back into their bytes.
  const bool needs_escapes = proto::printable(word) != word;
  std::string quoted = needs_escapes ? "$'" : "'";
  for (const char letter : word) {
    if (!needs_escapes) {
      quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    } else if (letter == '\'' || letter == '\\') {
      quoted += {'\\', letter};
    } else {
      quoted += proto::printable({&letter, 1});
    }
  }
  return quoted + "'";
}

}  // namespace

void print_dry_run(std::ostream& out, const Invocation& invocation, const std::string& preloaded) {
  const Configuration& configuration = invocation.configuration;
  const fs::path scratch = fs::temp_directory_path() / "millrace-XXXXXX";
  const fs::path& chosen = configuration.server.contact;
  const fs::path contact = chosen.empty() ? scratch / "contact" : fs::absolute(chosen);
  for (const std::string& word : launcher_program("serve", scope::server, configuration, scratch).arguments) {
    out << (word.starts_with("--contact=") ? "" : for_shell(word) + ' ');
  }
  out << "--contact=" << for_shell(contact) << " &\n";
  for (const Configuration::Given& given : configuration.given) {
    if ((given.setting->scopes & scope::client) != 0) {
      out << given.setting->variable() << '=' << for_shell(given.text) << ' ';
    }
  }
  out << (preloaded.empty() ? "" : "LD_PRELOAD=" + for_shell(preloaded) + ' ');
  out << "MILLRACE_CONTACT=" << for_shell(contact);
  for (const std::string& word : invocation.program) {
    out << ' ' << for_shell(word);
  }
  out << '\n';
}

}  // namespace millrace::launch
