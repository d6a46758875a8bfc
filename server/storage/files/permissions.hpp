// Who may use a file that the server makes. Nobody has access to it, even briefly, who is not meant to.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "server/system/descriptor.hpp"

namespace millrace::server {

// A file is created with initial_mode(), and then passed to give_to().
class Permissions {
 public:
  // Those that the model would get by making the file itself, in `directory`. Without the model's umask, the
  // server's applies.
  static Permissions for_new(const std::filesystem::path& directory, std::optional<mode_t> umask,
                             mode_t most = 0666);

  // The owner, group, mode and access control list of an existing file.
  static Permissions like(std::filesystem::path original);

  mode_t initial_mode() const { return mode_; }

  // What cannot be given is made up for by less access, never by more.
  void give_to(const Descriptor& created) const;

 private:
  std::filesystem::path original_;
  mode_t mode_ = 0;
  bool overrides_own_umask_ = false;
};

// Copies the extended attributes that users set.
void copy_user_attributes(const Descriptor& from, const Descriptor& to);

}  // namespace millrace::server
