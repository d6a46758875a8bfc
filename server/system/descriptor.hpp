// POSIX file descriptors, and system calls that fail with a message.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace millrace::server {

// Throws "cannot ACTION 'NAME': REASON", with the ErrorCode that fits `error_number`.
[[noreturn]] void fail_system(int error_number, std::string_view action, std::string_view name);

// Throws as fail_system() does, with errno, if `result` is negative.
void check_system(long result, std::string_view action, std::string_view name);

// Whether this errno, left by a library call, means that storage has failed.
bool is_storage_fault(int error_number);

// Raises this process's soft limit on descriptors to the hard one.
void allow_all_descriptors();

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}

  // `action` and `name` are for the message if it cannot be opened.
  Descriptor(const std::filesystem::path& path, int flags, std::string_view action, std::string_view name);

  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  std::uint64_t size(std::string_view name) const;
  std::uint64_t links(std::string_view name) const;  // how many names the file has

  // A symbolic link to this very file, whatever it is called, for as long as the descriptor is open.
  std::string link() const { return "/proc/self/fd/" + std::to_string(number_); }

  // Whether `path` leads to this file now.
  bool is_at(const std::filesystem::path& path) const;

  void resize(std::uint64_t size, std::string_view name) const;
  void sync(std::string_view name) const;

  // Up to `count` bytes; fewer at the end of the file.
  std::string read(std::uint64_t offset, std::size_t count, std::string_view name) const;
  std::size_t read_into(std::span<std::byte> bytes, std::uint64_t offset, std::string_view action,
                        std::string_view name) const;

  void write(std::span<const std::byte> bytes, std::uint64_t offset, std::string_view action,
             std::string_view name) const;

 private:
  int number_ = -1;
};

}  // namespace millrace::server
