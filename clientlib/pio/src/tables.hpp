// What ParallelIO's integer ids stand for, and the barrier that turns exceptions into its statuses.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <sstream>

#include "millrace/millrace.hpp"
#include "pio.h"

namespace millrace::pio {

// A communicator of our own, so that our messages never meet the model's.
class Communicator {
 public:
  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  MPI_Comm get() const { return comm_; }
  int rank() const;
  int size() const;

  // Collective. Runs `work` on `root` alone; if it fails, every rank throws the same failure.
  void on(int root, const std::function<void()>& work) const;
  void broadcast(int root, std::string& bytes) const;

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

// Remembered only so that it can be read back.
struct ChunkCache {
  PIO_Offset bytes = 16 << 20;
  PIO_Offset slots = 4133;
  float preemption = 0.75F;
};

struct Closing {
  std::filesystem::path path;
  Pending pending;
};

struct System {
  int handling = PIO_INTERNAL_ERROR;
  int rearranger = PIO_REARR_BOX;
  int io_tasks = 1;
  int io_rank = -1;
  int root = 0;  // the first I/O task, whose values count; it is rank 0 of the job
  bool closes_wait = true;
  std::map<std::string, std::string> hints;
  ChunkCache cache;

  // Both are empty on a rank that knows the system's id without belonging to it.
  std::unique_ptr<Communicator> comm;
  std::optional<Connection> connection;

  std::vector<Closing> closings;
  std::function<void()> release_io_tasks;

  Connection& job();
  bool is_root() const { return comm->rank() == root; }
};

struct FileVariable {
  Variable handle;
  std::optional<bool> fills;  // what the model asked for, if anything; missing values are filled in any case
  int frame = -1;
  ChunkCache cache;
  std::optional<int> record_map;        // the id of a decomposition that is known to cover one record
  std::optional<int> record_dimension;  // known with it, if the variable has records
};

struct Creation {
  std::filesystem::path path;  // absolute
  CreateOptions options;
};

struct OpenFile {
  System* system;
  File handle;
  bool writable = true;
  bool defining = true;
  bool fills = true;
  std::vector<Dimension> dimensions;
  std::vector<FileVariable> variables;
  std::filesystem::path path = handle.path();  // for messages
  std::optional<Creation> blank;  // while the file is new, holds no values and has not been synced

  bool is_netcdf4() const { return handle.format() == Format::netcdf4; }
  void require_writable() const;
  void begin_definition();  // requires that too; a netCDF-4 file enters define mode by itself
  Dimension& dimension(int dimid);
  FileVariable& variable(int varid);
};

struct Map {
  System* system;
  Decomposition handle;
  Type type;
  std::vector<std::int64_t> indices;  // from 0; negative to skip
  Extents shape;
  bool read_only = false;
};

// Ids are never used twice, so a stale one is always refused.
template <class Entry>
struct Table {
  int next_id;
  std::map<int, Entry> entries;

  int add(Entry entry) { return entries.emplace(next_id++, std::move(entry)).first->first; }

  Entry* find(int id) {
    const auto found = entries.find(id);
    return found == entries.end() ? nullptr : &found->second;
  }
};

// The interface passes bare integers, so these belong to the process.
struct Tables {
  int default_handling = PIO_INTERNAL_ERROR;
  Table<System> systems{2048};
  Table<OpenFile> files{128};
  Table<Map> maps{512};
};
Tables& tables();

Map& map_of(const System& system, int ioid);

class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

template <class... Parts>
void require(bool condition, int status, const Parts&... parts) {
  if (!condition) {
    std::ostringstream message;
    (message << ... << parts);
    throw Failure(status, message.str());
  }
}

// Of the exception that is being handled.
Failure current_failure();

// These run `body` and return its status, or end the program if that is the error handling in force.
int guarded(const std::function<void()>& body);
int with_system(int iosysid, const std::function<void(System&)>& body);
int with_file(int ncid, const std::function<void(OpenFile&)>& body);
int with_variable(int ncid, int varid, const std::function<void(OpenFile&, FileVariable&)>& body);

// Prints the latest failure, for a caller that has no way to return it.
void complain();

template <class Slot, class Answer>
void answer(Slot* slot, const Answer& value) {
  if (slot != nullptr) {
    *slot = static_cast<Slot>(value);
  }
}

// `slot` has room for PIO_MAX_NAME + 1 bytes.
void answer_name(char* slot, const std::string& name);
std::string_view checked_name(const char* name);
Type checked_type(int number);

}  // namespace millrace::pio
