// What ParallelIO's integer ids stand for, and the barrier that turns exceptions into its statuses.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "job.hpp"

namespace millrace::pio {

// Chunk cache settings have no effect. They are kept only so that the model can read them back.
struct ChunkCache {
  PIO_Offset bytes = 16 << 20;
  PIO_Offset slots = 4133;
  float preemption = 0.75F;
};

struct System {
  int handling = PIO_INTERNAL_ERROR;
  int rearranger = PIO_REARR_BOX;
  int io_tasks = 1;
  int io_rank = -1;
  int root = 0;  // the first I/O task, whose values are stored; it is rank 0 of the job

  std::map<std::string, std::string> hints;
  ChunkCache cache;

  // Both are empty on a rank that knows the system's id without belonging to it.
  std::unique_ptr<Communicator> comm;
  std::shared_ptr<Job> joined;

  std::function<void()> release_io_tasks;  // on rank 0 of a component

  Job& job();
  void check_closes() { job().check_closes(*comm); }
  bool is_root() const { return comm->rank() == root; }
};

struct FileVariable {
  Variable handle;
  std::optional<bool> fills;  // what the model asked for, if anything; missing values are filled in any case
  int frame = -1;
  ChunkCache cache;
  std::optional<int> record_map;        // the id of a decomposition that is known to cover one record
  std::optional<int> record_dimension;  // set with record_map, if the variable has records
};

struct PioFile {
  System* system;
  File handle;
  bool writable = true;
  bool defining = true;
  bool fills = true;
  std::vector<Dimension> dimensions;
  std::vector<FileVariable> variables;
  std::filesystem::path path = handle.path();  // for messages

  bool is_netcdf4() const { return millrace::is_netcdf4(handle.format()); }
  void require_writable() const;
  void begin_definition();  // calls require_writable(); a netCDF-4 file enters define mode by itself
  Dimension& dimension(int dimid);
  FileVariable& variable(int varid);
};

struct Map {
  System* system;
  RegisteredMap cells;
  Type type;
  Type root_type;  // the root's `type`, which other ranks need not share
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

// ParallelIO's ids are bare integers, so there is one set of tables for the process.
struct Tables {
  int default_handling = PIO_INTERNAL_ERROR;
  Table<System> systems{.next_id = 2048};
  Table<PioFile> files{.next_id = 128};
  Table<Map> maps{.next_id = 512};
  Jobs jobs;
};
Tables& tables();

Map& map_of(const System& system, int ioid);

// These run `body` and return its status, or end the program if that is the error handling in force.
int guarded(const std::function<void()>& body);
int with_system(int iosysid, const std::function<void(System&)>& body);
int with_file(int ncid, const std::function<void(PioFile&)>& body);
int with_variable(int ncid, int varid, const std::function<void(PioFile&, FileVariable&)>& body);

// The same for a call that defines something or moves values. It fails on every rank once a background close
// or sync has failed. An inquiry does not, because models take its failure for an answer.
int using_file(int ncid, const std::function<void(PioFile&)>& body);
int using_variable(int ncid, int varid, const std::function<void(PioFile&, FileVariable&)>& body);

// Runs `body`, and ends the program if it fails.
void or_abort(const std::function<void()>& body);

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
bool is_stored_as_netcdf4(int iotype);

}  // namespace millrace::pio
