#include "proto/net/contact.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <random>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/net/secret.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::proto {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, host, machine, pid, ipc, tcp, counts_descriptor)

namespace {

std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// The parser's own message is left out, because it quotes the text, which may be the secret.
[[noreturn]] void refuse_foreign_contact() {
  fail(ErrorCode::connection, "it was not written by a Millrace server, or is damaged");
}

// Returns nothing if the file does not exist.
std::optional<std::string> contact_text(const std::filesystem::path& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure == std::errc::no_such_file_or_directory) {
    return std::nullopt;
  }
  if (failure || size > limits::value_bytes) {
    fail(ErrorCode::connection, failure ? failure.message() : "it is too large to be one");
  }
  std::ifstream in(path);
  if (!in && errno == ENOENT) {
    return std::nullopt;
  }
  if (!in) {
    fail(ErrorCode::connection, system_reason(errno));
  }
  return concat(in.rdbuf());
}

Address holder_from_json(const std::string& text) {
  try {
    nlohmann::json holder = nlohmann::json::parse(text).at("aggregators").at(0);
    holder.emplace("counts_descriptor", -1);  // not every release has it
    return holder;
  } catch (const nlohmann::json::exception&) {
    refuse_foreign_contact();
  }
}

}  // namespace

std::string to_json(const Contact& contact) {
  return nlohmann::json{{"protocol", protocol_version},
                        {"secret", contact.secret},
                        {"encrypted", contact.encrypted},
                        {"timeout_ms", contact.timeout.count()},
                        {"aggregators", contact.aggregators}}
      .dump(1);
}

Contact contact_from_json(const std::string& text) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("protocol") != protocol_version) {
      fail(ErrorCode::connection, "the server speaks protocol version ", json.at("protocol"),
           " and this library ", protocol_version, "; use both from one Millrace release");
    }
    return {.secret = json.at("secret"),
            .encrypted = json.at("encrypted"),
            .timeout = std::chrono::milliseconds(json.at("timeout_ms").get<std::int64_t>()),
            .aggregators = json.at("aggregators")};
  } catch (const nlohmann::json::exception&) {
    refuse_foreign_contact();
  }
}

std::optional<Contact> read_contact(const std::filesystem::path& path) {
  try {
    const std::optional<std::string> text = contact_text(path);
    if (!text) {
      return std::nullopt;
    }
    Contact contact = contact_from_json(*text);
    if (contact.aggregators.empty() || contact.secret.size() != secret_characters) {
      fail(ErrorCode::connection, "its secret or its list of aggregators is damaged");
    }
    return contact;
  } catch (const Error& error) {
    throw within("cannot use the contact file '" + path.string() + "'", error);
  }
}

std::optional<Address> contact_holder(const std::filesystem::path& path) {
  try {
    const std::string text = contact_text(path).value_or("");
    return text.empty() ? std::nullopt : std::optional(holder_from_json(text));
  } catch (const Error& error) {
    throw within("'" + path.string() + "' exists, and cannot be replaced by a contact file", error);
  }
}

void remove_contact(const std::filesystem::path& path, const Address& holder) {
  try {
    if (contact_holder(path) == holder) {
      unlink(path.c_str());
    }
  } catch (const Error&) {
    // What lies there now is not this server's.
  }
}

void write_contact(const std::filesystem::path& path, const Contact& contact) {
  const std::string text = to_json(contact) + "\n";
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  bool stored = descriptor >= 0;
  if (stored) {
    errno = ENOSPC;  // a short write sets no errno, and means that the disk is full
    stored = ::write(descriptor, text.data(), text.size()) == std::ssize(text);
    const bool closed = close(descriptor) == 0;
    stored = stored && closed;
  }
  if (stored) {
    stored = rename(temporary.c_str(), path.c_str()) == 0;
  }
  if (!stored) {
    const int reason = errno;
    unlink(temporary.c_str());
    fail(ErrorCode::storage, "cannot write the contact file '", path.string(), "': ", system_reason(reason));
  }
}

std::string this_machine() {
  // Never destroyed: a rank's thread, or a static object's destructor, may ask while the process ends.
  static const std::string* const machine = [] {
    std::error_code failure;
    const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
    const std::string processes = std::filesystem::read_symlink("/proc/self/ns/pid", failure);
    return new std::string(boot.empty() || failure ? random_token() : boot + " " + processes);
  }();
  return *machine;
}

bool has_ended(const std::string& machine, std::uint32_t pid) {
  if (machine != this_machine() || pid == 0 || pid > INT32_MAX) {
    return false;
  }
  if (kill(static_cast<pid_t>(pid), 0) != 0) {
    return errno == ESRCH;
  }
  // A zombie has ended, but keeps its id until its parent waits for it.
  const std::string status = first_line(concat("/proc/", pid, "/stat"));
  const std::size_t name_end = status.rfind(')');
  return name_end != std::string::npos && status.compare(name_end, 3, ") Z") == 0;
}

bool is_near(const Address& address) {
  constexpr std::string_view scheme = "ipc://";
  return address.machine == this_machine() && address.ipc.starts_with(scheme) &&
         access(address.ipc.substr(scheme.size()).c_str(), W_OK) == 0;
}

std::string random_token() {
  std::random_device source;
  std::ostringstream token;
  for (int word = 0; word < 4; ++word) {
    token << std::hex << std::setfill('0') << std::setw(8) << source();
  }
  return token.str();
}

}  // namespace millrace::proto
