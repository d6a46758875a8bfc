// How a CrashSafeFile is synced, closed and abandoned. The order of the writes, flushes and renames here
// keeps confirmed data safe after a kill; docs/internals/storage.md explains it.

#include "server/storage/storage.hpp"

namespace millrace::server {

// Afterwards every node sees the same bytes: none has unflushed writes or an outdated cache of the file.
void CrashSafeFile::flush_to_storage(const Descriptor& file) {
  const bool failed_before = std::exchange(flush_failed_, true);
  group_.together([&] {
    if (file) {
      file.sync(output_path_.name());
    }
  });
  flush_failed_ = failed_before;
  if (output_path_.caching() == Caching::separate) {
    drop_cache(file);
  }
}

void CrashSafeFile::start_journal(const Descriptor& file) {
  group_.on_first([&] { journal_.start(output_path_.path(), file, confirmed_); });
  output_path_.note_directory_changed();
}

void CrashSafeFile::end_journal(const Descriptor& file) {
  group_.on_first([&] { journal_.remove(file); });
}

void CrashSafeFile::check_undisturbed() {
  failure_.watch([&] { group_.on_first([&] { journal_.check_undisturbed(descriptor_); }); });
}

bool CrashSafeFile::is_disturbed() {
  try_step([&] { check_undisturbed(); });
  return group_.any(journal_.is_disturbed());
}

// The file has no journal while it is renamed, so it is closed and flushed first.
void CrashSafeFile::rename_at_sync() {
  const Descriptor file = close_backend();
  flush_to_storage(file);
  end_journal(file);
  if (options_.publish_at_sync) {
    output_path_.publish();
  } else {
    output_path_.replace_partial();
  }
  confirmed_ = true;
  start_journal(file);
  ensure_open();
}

void CrashSafeFile::sync() {
  check_usable();
  if (mode_ == Mode::read) {
    return;
  }
  check_undisturbed();
  if (!unsynced_) {
    failure_.watch([&] { output_path_.check_in_place(descriptor_, false); });
    return;
  }
  run_change([&] {
    apply_definitions();
    fill_all();
    if (output_path_.is_moving() || (options_.publish_at_sync && !output_path_.published())) {
      backend_->flush();
      rename_at_sync();
    } else {
      journal_.begin_sync();
      backend_->flush();
      flush_to_storage(descriptor_);
      output_path_.check_in_place(descriptor_, false);
      group_.on_first([&] { journal_.confirm(descriptor_); });
      confirmed_ = true;
    }
    unflushed_.clear_elements();
    output_path_.sync_directory();
  });
  unsynced_ = false;
}

void CrashSafeFile::close() {
  try {
    check_usable();
    if (mode_ == Mode::append) {
      check_undisturbed();
    }
    const bool storing = unsynced_ || !output_path_.published();
    if (storing) {
      apply_definitions();
      fill_all();
      journal_.begin_sync();
    }
    const Descriptor file = close_backend();
    if (storing) {
      flush_to_storage(file);
      // The journal's removal must reach the disk: after a loss of power, a journal would undo the close.
      output_path_.note_directory_changed();
    }
    if (mode_ == Mode::append) {
      output_path_.check_in_place(file, output_path_.published());
      end_journal(file);
    }
    if (!output_path_.published()) {
      output_path_.publish();
    }
    output_path_.sync_directory();
  } catch (const Error& error) {
    failure_.keep(error);
    abandon();
    throw;
  }
  release();
}

// Returns whether the file is now valid, filled and flushed. `file` gets its descriptor, if it was open.
bool CrashSafeFile::try_to_finish(Descriptor& file) {
  bool whole = true;
  if (unsynced_) {
    if (!failure_.happened()) {
      try_step([&] { apply_definitions(); });
    }
    whole = try_step([&] {
      ensure_open();
      fill_all();
      journal_.begin_sync();
      backend_->flush();
    });
  }
  const bool closed = try_step([&] {
    const bool storing = backend_open_ && unsynced_;
    file = close_backend();
    if (storing) {
      flush_to_storage(file);
    }
  });
  return whole && closed && !flush_failed_;
}

std::filesystem::path CrashSafeFile::abandon() {
  if (released_) {
    return output_path_.path();
  }
  if (mode_ == Mode::append && is_disturbed()) {
    storage_.pool_.remove(*this);
    descriptor_ = {};
    backend_open_ = false;
    backend_.reset();  // which, unlike closing it, writes nothing
    release();
    return output_path_.path();
  }
  Descriptor file;
  const bool whole = try_to_finish(file);
  if (mode_ == Mode::append) {
    try_step([&] {
      if (whole) {
        end_journal(file);
        output_path_.replace_partial();
      } else {
        try_step([&] { journal_.leave(file); });
        output_path_.roll_back();
      }
      output_path_.note_directory_changed();
      output_path_.sync_directory();
    });
  }
  release();
  return output_path_.path();
}

void CrashSafeFile::release() {
  released_ = true;
  try_step([&] { journal_.leave({}); });
  journal_.stop();
  output_path_.release();
}

}  // namespace millrace::server
