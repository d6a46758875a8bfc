// One HDF5 file as the team holds it: who has it open, its reserved space, and whether it has failed.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "server/storage/descriptor.hpp"
#include "server/storage/hdf5/access.hpp"
#include "server/storage/hdf5/dataset_pool.hpp"
#include "server/storage/hdf5/workshop.hpp"
#include "server/storage/reservation.hpp"

namespace millrace::server::hdf5 {

// What the files of one driver share.
struct Library {
  const Team& team;
  DatasetPool datasets;
  std::set<File*> readers;             // the files that are open for reading
  std::unique_ptr<Workshop> workshop;  // once something is compressed
  std::uint32_t next_owner = 0;
  bool wedged = false;
};

// Every call that is not const is collective, and throws the same Error everywhere.
class File {
 public:
  File(Library& library, BackendOptions options, bool exists);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const Team& team() const { return library_.team; }
  const BackendOptions& options() const { return options_; }
  const Access& access() const { return access_; }
  bool failed() const { return failure_.has_value(); }
  bool is_open_here() const { return id_ >= 0; }
  hid_t id() const { return id_; }

  // Opens the file in this way, closing it first if it is open in another.
  void enter(const Access& access);
  void close();
  void flush();
  void move_to(const std::filesystem::path& path) { options_.path = path; }

  // Claims room for the file to grow by `bytes`.
  void reserve(std::uint64_t bytes);

  // These run `work` on every aggregator and agree on its outcome. After a failed change the file takes no
  // more.
  void look(const std::function<void()>& work);
  void change(const std::function<void()>& work);

  // The same calls must be made everywhere, but they send nothing. The place is empty until it is opened.
  Handle& place_of(std::size_t variable) { return library_.datasets.use(this, variable); }
  void close_datasets() { library_.datasets.close(this); }

 private:
  void open_here(const Access& access, const Descriptor& file);
  void close_readers();
  void check_same_file(const Descriptor& file);
  void give_up();
  std::optional<Error> attempt(const std::function<void()>& work);

  Library& library_;
  BackendOptions options_;
  Reservation reservation_;
  Access access_;
  hid_t id_ = H5I_INVALID_HID;
  bool exists_;
  std::optional<std::uint64_t> inode_;
  std::uint64_t size_ = 0;  // with all that HDF5 has allocated
  std::optional<Error> failure_;
};

}  // namespace millrace::server::hdf5
