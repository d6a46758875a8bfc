#include "server/storage/standalone.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/classic/outline.hpp"
#include "server/storage/files/recognition.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/files/writer_lock.hpp"
#include "server/storage/hdf5/metadata/inspector.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/journal/unfinished.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

FileSummary summarise_file(const std::filesystem::path& path) {
  const std::string name = path;
  const Descriptor file(path, O_RDONLY | O_NONBLOCK, "open", name);
  FileSummary summary;
  if (const Format format = recognise_format(file, name); !is_netcdf4(format)) {
    if (const auto unlimited = classic::check_outline(file, format, name)) {
      summary.unlimited = {*unlimited};
    }
    return summary;
  }
  try {
    const auto inventory = proto::parse<wire::Inventory>(start_inspector()->run(file.number()));
    std::ranges::copy_if(from_wire(inventory.schema()).dimensions(), std::back_inserter(summary.unlimited),
                         &proto::Dimension::unlimited);
    summary.omissions = wire::from_wire(inventory.omissions());
  } catch (const Error& error) {
    throw proto::within("'" + name + "'", error);
  }
  return summary;
}

Recovery recover_file(const std::filesystem::path& path, bool writer_ended) {
  const std::string name = path;
  const Descriptor file(path, O_RDWR | O_NONBLOCK, "open", name);
  lock_for_writing(file, name);
  const std::filesystem::path real = std::filesystem::canonical(path);
  check_no_running_writer(partial_path(real), name);
  check_writer_ended(file, real, name, writer_ended);
  // A copied journal cannot prove that it is this file's, and then the file is not removed.
  const bool is_original = [&] {
    const JournalReader journal(journal_path(real));
    return journal.size() == 0 || journal[0].identity == identity_of(file);
  }();
  Recovery outcome = recover(file, real, name);
  if (real.extension() != ".partial") {
    return outcome;
  }
  if (outcome == Recovery::no_journal && file.size(name) == 0) {
    outcome = Recovery::nothing_confirmed;
  }
  ::unlink(moving_path(real).c_str());
  if (outcome == Recovery::nothing_confirmed && is_original) {
    check_system(::unlink(real.c_str()), "remove", name);
    remove_journal(journal_path(real));
  }
  return outcome;
}

}  // namespace millrace::server
