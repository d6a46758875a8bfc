#include "clientlib/netcdf/netcdf_c/open_files.hpp"

namespace millrace::netcdf {
namespace {

// Never destroyed: a model may close its files from an exit handler.
std::map<int, std::unique_ptr<ServedFile>>& files_by_ncid() {
  static auto& all = *new std::map<int, std::unique_ptr<ServedFile>>;
  return all;
}

}  // namespace

int add_served_file(std::unique_ptr<ServedFile> file, const char* given_path) {
  int ncid = 0;
  check(file->library().create(given_path, NC_UDF1, 0, nullptr, &ncid));
  keep_served_file(ncid, std::move(file));
  return ncid;
}

ServedFile* find_served_file(int ncid) {
  const auto found = files_by_ncid().find(ncid & file_bits);
  return found == files_by_ncid().end() ? nullptr : found->second.get();
}

std::vector<ServedFile*> served_files() {
  std::vector<ServedFile*> files;
  for (const auto& [ncid, file] : files_by_ncid()) {
    files.push_back(file.get());
  }
  return files;
}

void keep_served_file(int ncid, std::unique_ptr<ServedFile> file) {
  files_by_ncid()[ncid] = std::move(file);
}

std::unique_ptr<ServedFile> take_served_file(int ncid) {
  return std::move(files_by_ncid().extract(ncid).mapped());
}

}  // namespace millrace::netcdf
