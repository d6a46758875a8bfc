// An open PnetCDF file, and the one place where PnetCDF's results are checked.
#pragma once

#include <string>
#include <string_view>

#include "server/storage/backend.hpp"
#include "server/storage/descriptor.hpp"

namespace millrace::server::classic {

// PnetCDF packs the requests of one wait into a buffer of its own when they are apart in memory. That is what
// turns small neighbours into one write, and this is the most that one wait may carry.
std::uint64_t wait_bytes(const BackendOptions& options);

// All but the accessors, check() and status_of() is collective, and throws the same Error everywhere.
// Destroying an open dataset leaks it, because closing is collective.
class Dataset {
 public:
  // `wedged` is set when a failure leaves PnetCDF in different states on different aggregators.
  Dataset(const Team& team, BackendOptions options, bool& wedged)
      : team_(team), options_(std::move(options)), wedged_(wedged) {}

  void create();
  void open(const std::filesystem::path& path);
  void close();

  // Definitions go between these two. `header_room` is the least free space after the header, and
  // `record_room` the least before the records.
  void begin_definitions();
  void end_definitions(std::uint64_t header_room, std::uint64_t record_room);

  // Makes the number of records the same on all aggregators, and writes it into the header.
  void share_record_count();

  // Throws "cannot ACTION 'NAME': REASON" unless `status` is NC_NOERR.
  void check(int status, std::string_view action) const;

  // The status of a call that does I/O. Where MPI-IO hides a failure, errno may still tell of it.
  int status_of(const std::function<int()>& call) const;

  int id() const { return id_; }
  const Team& team() const { return team_; }
  const BackendOptions& options() const { return options_; }
  const Descriptor& file() const { return file_; }

  // Whether MPI-IO is to see each transfer as one collective call.
  bool collective() const;

 private:
  void all_or_none(const std::function<int()>& call, std::string_view action);
  void enter_data_mode();

  const Team& team_;
  BackendOptions options_;
  bool& wedged_;
  Descriptor file_;
  int id_ = -1;
  bool defining_ = false;
};

}  // namespace millrace::server::classic
