// The collective calls of a job. Every rank numbers them from 0. Rank 0 describes them to the server, and
// the other ranks send only a fingerprint of each.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/base/fields.hpp"
#include "proto/model/file_options.hpp"
#include "proto/model/missing.hpp"
#include "proto/model/schema.hpp"
#include "proto/paths/file_names.hpp"
#include "proto/paths/seen_directory.hpp"

namespace millrace::proto {

// A position in a job's sequence of calls. A write or a read has one position for each round, and any other
// call has one.
struct Position {
  std::uint64_t call = 0;
  std::uint32_t round = 0;

  auto operator<=>(const Position&) const = default;

  Position next(std::uint32_t rounds) const {
    return round + 1 < rounds ? Position{.call = call, .round = round + 1}
                              : Position{.call = call + 1, .round = 0};
  }

  MILLRACE_FIELDS(call, round)
};

struct Decompose {
  Shape shape;
  Rearranger rearranger = Rearranger::automatic;
  bool whole = false;  // a record is not cut into shares, but goes to the aggregator that its Transfer names
  bool lowest_rank_wins = false;  // in a cell that several ranks write; if false, such a write fails

  MILLRACE_FIELDS(shape, rearranger, whole, lowest_rank_wins)
};

struct Free {
  DecompositionId decomposition{};

  MILLRACE_FIELDS(decomposition)
};

struct Open {
  std::string path;          // absolute
  std::optional<Mode> mode;  // empty to create the file
  FileOptions options;
  SeenDirectory directory;
  std::vector<NameHash> names;  // the last part of `path`, and of each link that it leads through

  // The outline() of the file as this job closed it, if the ranks go on without waiting for the outcome. A
  // file with another outline, or one that cannot be opened, counts as a background close that failed.
  std::optional<std::uint64_t> assumed;

  MILLRACE_FIELDS(path, mode, options, directory, names, assumed)
};

struct Define {
  FileId file{};
  Definition definition;

  MILLRACE_FIELDS(file, definition)
};

// A decomposed write or read, whose pieces travel in the variable's type. Its region is `slab`, or else the
// values at the index `record` of the first dimension, or else the whole variable. That dimension may be
// fixed, if it is longer than 1.
struct Transfer {
  FileId file{};
  VariableId variable{};
  std::optional<std::uint64_t> record;
  DecompositionId decomposition{};
  Type type = Type::float64;
  std::optional<Type> read_as;       // the type of the ranks' buffers, if this is a read
  std::string fill;                  // for the holes of a write
  std::string name;                  // of the variable, for messages
  std::uint32_t owner = 0;           // the aggregator that gets the record, if Decompose::whole is set
  bool ahead = false;                // a read that the model has not made yet
  std::optional<WeightsId> weights;  // with which the aggregators regrid a write
  std::optional<Slab> slab;

  // Further whole records of the same type that this call reads ahead. Each piece holds its part of every
  // record, one after another.
  std::vector<RecordId> further;

  std::size_t records() const { return 1 + further.size(); }
  RecordId record_at(std::size_t place) const {
    return place == 0 ? RecordId{.variable = variable, .record = record.value_or(0)} : further[place - 1];
  }

  MILLRACE_FIELDS(file, variable, record, decomposition, type, read_as, fill, name, owner, ahead, weights,
                  slab, further)
};

struct GetAll {
  FileId file{};
  VariableId variable{};
  Slab slab;
  std::vector<VariableId> further;  // small variables that are read ahead: all their values follow the slab's

  MILLRACE_FIELDS(file, variable, slab, further)
};

// Stands for consecutive reads and get_alls that the ranks served from their caches, so that the server can
// still check that all ranks made the same ones.
struct CachedReads {
  std::uint64_t fingerprints = 0;  // of all those calls, combined; the low byte is the first call's
  std::string name;                // of the first one's variable, for messages
  std::optional<std::uint64_t> record;
  std::uint64_t count = 0;

  void add(std::uint64_t fingerprint);

  MILLRACE_FIELDS(fingerprints, name, record, count)
};

// Marks the position of a put_all among the calls. Rank 0 sends its values as an Access.
struct PutAll {
  FileId file{};
  VariableId variable{};
  Slab slab;  // compared, because ranks with different slabs would disagree on the number of records

  MILLRACE_FIELDS(file, variable, slab)
};

struct FileAction {
  enum class How : std::uint8_t { check, sync, close, abandon };

  FileId file{};
  How how = How::check;

  // For a sync or a close. A rank sends such a call only when the server has all its earlier pieces, so the
  // server needs nothing more from the ranks once all have sent it. It then answers with Accepted.
  bool background = false;

  MILLRACE_FIELDS(file, how, background)
};

// Asks about a path that the job does not open. The outcome has the answer.
struct Inspect {
  enum class What : std::uint8_t {
    stream_file,    // its StreamDefinitions
    weight_file,    // its WeightGrids
    new_file,       // nothing, but an error unless a file can be created there
    new_directory,  // nothing, but an error unless the directory above it may be written
  };

  What what = What::stream_file;
  std::string path;  // absolute
  SeenDirectory directory;

  MILLRACE_FIELDS(what, path, directory)
};

// Divides a weight file's weights among the aggregators, which keep them until FreeWeights or the job's end.
struct LoadWeights {
  // What is missing among the values that are regridded into the variable of this name.
  struct Source {
    std::string name;
    MissingValues missing;

    MILLRACE_FIELDS(name, missing)
  };

  std::string path;  // absolute
  Slab region;       // the part of the destination grid that is stored
  double min_area = 0;
  bool for_totals = false;      // some variable holds its cells' totals, so the cells' areas are needed
  std::vector<Source> sources;  // other variables go by their own attributes
  SeenDirectory directory;

  MILLRACE_FIELDS(path, region, min_area, for_totals, sources, directory)
};

struct FreeWeights {
  WeightsId weights{};

  MILLRACE_FIELDS(weights)
};

// Regrids records of one open file into another, without their values passing through the ranks. They are
// floats or doubles, of one type in both files, and have the source grid last.
struct RegridStored {
  struct Record {
    VariableId from{};
    VariableId to{};
    std::optional<std::uint64_t> record;

    MILLRACE_FIELDS(from, to, record)
  };

  FileId from{};
  FileId to{};
  WeightsId weights{};
  std::vector<Record> records;

  MILLRACE_FIELDS(from, to, weights, records)
};

// Stands for the streams' advances and sends since the last such call, so that the server can check that all
// ranks made the same ones.
struct StreamSteps {
  std::uint64_t fingerprints = 0;  // of all those calls, combined
  std::string time;                // for messages

  // The stream file, and which of its records the present step completes, if any. A job fails if it exits
  // without finish() while a record is due.
  std::string stream_file;
  std::string due_record;

  MILLRACE_FIELDS(fingerprints, time, stream_file, due_record)
};

// Work on the files of a stream's series. The outcome has a list of strings, in which a side file is a path
// from the directory of the file that it belongs to.
struct SeriesAction {
  enum class How : std::uint8_t {
    // The files that fit the pattern `argument`, from the directory of `path`. Three strings for each: its
    // name; "finished", "unfinished", "interrupted" (it needs `settle`) or "displaced"; and the displaced
    // file.
    list,
    // An error unless the file may be displaced. The side files for its shortened copy and for its constants,
    // and the keep-bits of its [[file]] rule, or 0.
    check,
    // A number for the values of each of `variables`, or for a part of their `record`. It is 0 for one that
    // the file lacks.
    digest,
    settle,    // finishes or undoes the shortening that a killed run began
    displace,  // the side file that the file has become, if there was a file
    shorten,   // the same, and its shortened copy takes its place
    rename,    // to the absolute path `argument`; the side file that any file of that name has become
    remove,    // of a side file
  };

  How how = How::list;
  std::string path;  // absolute
  SeenDirectory directory;
  std::string argument;
  std::vector<std::string> variables;
  std::optional<std::uint64_t> record;
  std::optional<std::uint32_t> umask;  // the model's, for the directories that a rename makes

  MILLRACE_FIELDS(how, path, directory, argument, variables, record, umask)
};

// The last call: finish(), or the destructor of a connection.
struct Leave {
  bool finish = false;

  MILLRACE_FIELDS(finish)
};

using Request =
    std::variant<Decompose, Free, Open, Define, Transfer, GetAll, CachedReads, PutAll, FileAction,
                 Leave, Inspect, LoadWeights, FreeWeights, RegridStored, StreamSteps, SeriesAction>;

struct Call {
  std::uint64_t fingerprint = 0;
  Request request;

  MILLRACE_FIELDS(fingerprint, request)
};

// A hash of all that the ranks must agree on. It leaves out what rank 0 decides: paths, attribute values, and
// a file's options other than its format.
std::uint64_t fingerprint(const Request& request);

// A hash of a file's dimensions and variables, without their attributes and encodings.
std::uint64_t outline(const Schema& schema);

// Whether the call is a background close or sync, or an Open with an assumed outline. That is pending as a
// close is, so that the model does not rename the file before the server has opened it.
bool is_background(const Request& request);

std::uint64_t hash_of(std::initializer_list<std::uint64_t> numbers);

std::string describe(const Request& request);         // "write of T, record 4"
std::string_view kind_of(std::uint64_t fingerprint);  // "write"

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace millrace::proto
