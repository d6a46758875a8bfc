// The objects behind C's handles. No handle is issued twice, so one that has outlived its object is refused.
#pragma once

#include <millrace.h>

#include <set>
#include <variant>

#include "millrace/millrace.hpp"

namespace millrace::c {

// The handle of a part of a file or of streams is that of the whole, with the part's kind and index in the
// low bits.
enum class Part : std::uint8_t { whole, group, dimension, variable, streams, grid, field };

struct FileEntry {
  explicit FileEntry(File opened);

  // Keeps a string for C until the file is closed.
  const char* keep(std::string text) { return texts.insert(std::move(text)).first->c_str(); }

  // Lists the groups again, because adding a name that is a path also adds groups.
  const std::vector<Group>& refresh_groups() { return groups = file.groups(); }

  File file;
  std::vector<Group> groups;
  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  std::set<std::string> texts;
};

struct OpenStreams {
  Streams streams;
  std::vector<Grid> grids;
  std::vector<Field> fields;
};

using Object = std::variant<Connection, Decomposition, FileEntry, Pending, OpenStreams>;

// Returns a new handle for the object. The object is destroyed, at the latest, with the connection that the
// handle `related_id` belongs to. For a connection, `related_id` is 0.
std::uint64_t add_handle(Object object, std::uint64_t related_id = 0);

// Destroys a handle's object at the end of the scope. For a connection, it destroys all its objects too.
class Release {
 public:
  explicit Release(std::uint64_t id) : id_(id) {}
  Release(const Release&) = delete;
  Release& operator=(const Release&) = delete;
  ~Release();

 private:
  std::uint64_t id_;
};

// The handle of a part. `related_id` is the handle of the whole, or of any of its parts.
std::uint64_t part_id(std::uint64_t related_id, Part part, std::size_t index);

Connection& object_of(millrace_connection handle);
Decomposition& object_of(millrace_decomposition handle);
Pending& object_of(millrace_pending handle);
Attributes& object_of(millrace_attributes handle);
File& object_of(millrace_file handle);
Group& object_of(millrace_group handle);
Dimension& object_of(millrace_dimension handle);
Variable& object_of(millrace_variable handle);
FileEntry& file_of(std::uint64_t file_or_part);
OpenStreams& object_of(millrace_streams handle);
Grid& object_of(millrace_grid handle);
Field& object_of(millrace_field handle);

// For any owner of attributes, streams and their fields included.
void set_attribute(millrace_attributes owner, const char* name, const Value& value);

}  // namespace millrace::c
