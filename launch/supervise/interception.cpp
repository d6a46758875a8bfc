#include "launch/supervise/interception.hpp"

#include <fcntl.h>

#include <fstream>
#include <map>

#include "launch/supervise/libraries.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/intercept_notes.hpp"
#include "proto/base/printable.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::launch {

constexpr const char* intercepting_library = "libmillrace_intercept.so";

std::string libraries_to_preload() {
  const std::string library = library_directory() / intercepting_library;
  if (!std::filesystem::exists(library)) {
    proto::fail(ErrorCode::unsupported, "--intercept needs '", library,
                "', which is built only where netCDF-C 4.9 or later is found (Debian: libnetcdf-dev)");
  }
  if (library.find_first_of(": ") != std::string::npos) {
    proto::fail(ErrorCode::unsupported, "--intercept cannot preload '", library,
                "', because its path has a space or a colon; install Millrace elsewhere");
  }
  const char* const others = std::getenv("LD_PRELOAD");
  return others != nullptr && *others != '\0' ? others + (":" + library) : library;
}

std::string without_interception(const std::string& preloaded) {
  const std::size_t last = preloaded.rfind(':');
  return !preloaded.ends_with(intercepting_library)
             ? preloaded
             : preloaded.substr(0, last == std::string::npos ? 0 : last);
}

Interception::Interception(const std::filesystem::path& contact, std::string preloaded)
    : preloaded_(std::move(preloaded)),
      notes_(proto::intercept_notes_of(contact)),
      forwarded_(contact.string() + ".variables") {
  for (const std::filesystem::path& path : {notes_, forwarded_}) {
    const server::Descriptor made(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, "create", path.string());
  }
}

Interception::~Interception() {
  std::error_code ignored;
  std::filesystem::remove(notes_, ignored);
  std::filesystem::remove(forwarded_, ignored);
}

// srun and MPICH pass on the whole environment, and Open MPI 5 can be told to. Open MPI 4 takes either a
// list, or flags and files of flags, but not both.
void Interception::prepare(Environment& environment) const {
  environment["LD_PRELOAD"] = preloaded_;
  environment.insert({"PRTE_MCA_prte_fwd_environment", "1"});
  const auto list = environment.find("OMPI_MCA_mca_base_env_list");
  std::ofstream flags(forwarded_);
  for (const auto& [name, value] : environment) {
    if (name == "LD_PRELOAD" || name.starts_with("MILLRACE_")) {
      flags << "-x " << name << '\n';
      if (list != environment.end()) {
        list->second += ";" + name;
      }
    }
  }
  if (list == environment.end()) {
    std::string& files = environment["OMPI_MCA_mca_base_envar_file_prefix"];
    files += (files.empty() ? "" : ",") + forwarded_.string();
  }
}

void Interception::print_summary(bool has_succeeded) const {
  std::map<std::pair<std::string, std::string>, std::uint64_t> files;  // by library and note
  std::ifstream notes(notes_);
  std::pair<std::string, std::string> note;
  for (std::uint64_t count = 0;
       notes >> count >> note.first && std::getline(notes >> std::ws, note.second);) {
    files[note] += count;
  }
  for (const auto& [each, count] : files) {
    const auto& [library, why] = each;
    const std::string number = proto::concat(count, count == 1 ? " file" : " files");
    proto::print_message(why == proto::served_note
                             ? proto::concat("served ", number, " of ", library)
                             : proto::concat(library, " itself wrote ", number, " ", why));
  }
  if (files.empty() && has_succeeded) {
    proto::print_message(
        "no call that writes through netCDF-C or PnetCDF reached Millrace. If the model has one of them "
        "linked statically, "
        "link it with -lmillrace_netcdf and then the shared library");
  }
}

}  // namespace millrace::launch
