// The files that the server is writing for this process. A new one has its name only from its first sync, and
// a model that uses the name before that is not to find an older file, or none.
#pragma once

#include <filesystem>
#include <functional>

namespace millrace::netcdf {

class OpenName {
 public:
  // `hand_over` gives the file to the real library. It is empty if this rank cannot do that alone, and a
  // change of the name is then refused until the file has it.
  OpenName(std::filesystem::path path, bool exists, std::function<void()> hand_over);
  OpenName(const OpenName&) = delete;
  OpenName& operator=(const OpenName&) = delete;
  ~OpenName();

  bool exists() const { return exists_; }
  void note_sync() { exists_ = true; }

  // Returns whether the model's own operation may go on.
  bool before(std::string_view operation, int directory, std::string_view path, bool is_change) const;

 private:
  std::filesystem::path path_;
  bool exists_;
  std::function<void()> hand_over_;
};

}  // namespace millrace::netcdf
