// A file that is open in PnetCDF, and the one place where PnetCDF's results are checked.
#pragma once

#include <functional>
#include <string_view>

#include "server/storage/backend/backend.hpp"

namespace millrace::server::classic {

// Only aggregator 0 runs PnetCDF, and only while it reads or changes the header. So PnetCDF never holds a
// view of the file that another node's writes could put out of date. Nothing here is collective.
class Dataset {
 public:
  enum class Purpose : std::uint8_t { create, redefine, read };

  // Except for reading, the dataset is then in define mode.
  Dataset(const BackendOptions& options, Purpose purpose);
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  ~Dataset();  // discards definitions that were not ended

  // Writes the header, and moves the data where that is needed. `header_room` is the least free space after
  // the header, and `record_room` the least before the records.
  void end_definitions(std::uint64_t header_room, std::uint64_t record_room);

  void close();

  // Throws "cannot ACTION 'NAME': REASON" unless `status` is NC_NOERR.
  void check(int status, std::string_view action) const;

  int id() const { return id_; }
  const BackendOptions& options() const { return options_; }

 private:
  void discard();
  void call_with_io(const std::function<int()>& call, std::string_view action) const;

  const BackendOptions& options_;
  int id_ = -1;
};

}  // namespace millrace::server::classic
