// How a PooledFile is synced, closed and abandoned. The order of the writes, flushes and renames here keeps
// confirmed data safe after a kill; docs/recovery.md explains it.

#include "server/storage/pooled_file.hpp"

namespace millrace::server {

void PooledFile::check_undisturbed() {
  const Descriptor evicted;
  failure_.watch([&] {
    shared_.group.on_first([&] { journal_.check_undisturbed(descriptor_ ? *descriptor_ : evicted); });
  });
}

bool PooledFile::is_disturbed() {
  try_step([&] { check_undisturbed(); });
  std::uint64_t disturbed = journal_.is_disturbed() ? 1 : 0;
  shared_.group.maximum({&disturbed, 1});
  return disturbed != 0;
}

// The file has no journal while it is renamed, so it is closed and flushed first.
void PooledFile::rename_at_sync() {
  const Descriptor file = close_backend().value_or(Descriptor());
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

void PooledFile::sync() {
  check_usable();
  if (mode_ == Mode::read) {
    return;
  }
  check_undisturbed();
  const Descriptor evicted;
  if (!unsynced_) {
    failure_.watch([&] { output_path_.check_in_place(descriptor_ ? *descriptor_ : evicted, false); });
    return;
  }
  run_change([&] {
    apply_definitions();
    values_->fill_all();
    if (output_path_.is_moving() || (options_.publish_at_sync && !output_path_.published())) {
      backend_->flush();
      rename_at_sync();
    } else {
      journal_.begin_sync();
      backend_->flush();
      flush_to_storage(*descriptor_);
      output_path_.check_in_place(*descriptor_, false);
      shared_.group.on_first([&] { journal_.confirm(*descriptor_); });
      confirmed_ = true;
    }
    values_->note_flushed_to_peers();
    output_path_.sync_directory();
  });
  unsynced_ = false;
}

void PooledFile::close() {
  try {
    check_usable();
    if (mode_ == Mode::append) {
      check_undisturbed();
    }
    const bool storing = unsynced_ || !output_path_.published();
    if (storing) {
      apply_definitions();
      values_->fill_all();
      journal_.begin_sync();
    }
    const Descriptor file = close_backend().value_or(Descriptor());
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
bool PooledFile::try_to_finish(Descriptor& file) {
  bool whole = true;
  if (unsynced_) {
    if (!failure_.happened()) {
      try_step([&] { apply_definitions(); });
    }
    whole = try_step([&] {
      ensure_open();
      values_->fill_all();
      journal_.begin_sync();
      backend_->flush();
    });
  }
  const bool closed = try_step([&] {
    const bool storing = descriptor_ && unsynced_;
    file = close_backend().value_or(Descriptor());
    if (storing) {
      flush_to_storage(file);
    }
  });
  return whole && closed && !flush_failed_;
}

std::filesystem::path PooledFile::abandon() {
  if (released_) {
    return output_path_.path();
  }
  if (mode_ == Mode::append && is_disturbed()) {
    shared_.pool.remove(*this);
    descriptor_.reset();
    values_.reset();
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

void PooledFile::release() {
  released_ = true;
  try_step([&] { journal_.leave({}); });
  journal_.stop();
  output_path_.release();
}

}  // namespace millrace::server
