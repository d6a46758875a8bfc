#include "clientlib/c/handles.hpp"

#include <map>
#include <mutex>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::c {
namespace {

using proto::fail;

constexpr int index_bits = 22;
constexpr int part_bits = 3;
constexpr std::uint64_t indices = std::uint64_t{1} << index_bits;
constexpr std::uint64_t step = indices << part_bits;
static_assert(proto::limits::definitions <= indices);

struct Entry {
  std::uint64_t connection;
  Object object;
};

// The lock guards only the map. Each object is used by one thread at a time, and never moves.
struct Table {
  std::mutex lock;
  std::map<std::uint64_t, Entry> entries;
  std::uint64_t latest = 0;
};

// Never destroyed, so that a model's own exit handlers may still finish their connections.
Table& table() {
  static Table& only = *new Table;
  return only;
}

std::uint64_t whole_of(std::uint64_t id) {
  return id - id % step;
}

Part part_of(std::uint64_t id) {
  return static_cast<Part>(id % step / indices);
}

template <class T>
T& find(std::uint64_t id, const char* what, const char* ending) {
  const std::lock_guard held(table().lock);
  const auto entry = table().entries.find(id);
  if (entry == table().entries.end() || !std::holds_alternative<T>(entry->second.object)) {
    fail(ErrorCode::invalid, "the ", what, id == 0 ? " has not been set" : ending);
  }
  return std::get<T>(entry->second.object);
}

template <class T, class Whole>
T& find_part(std::uint64_t id, Part part, std::vector<T> Whole::*list, const char* what) {
  const char* const ending =
      std::is_same_v<Whole, FileEntry> ? " belongs to no open file" : " belongs to no open streams";
  std::vector<T>& parts = find<Whole>(whole_of(id), what, ending).*list;
  if (part_of(id) != part || id % indices >= parts.size()) {
    fail(ErrorCode::invalid, "the handle is not a ", what, "'s");
  }
  return parts[id % indices];
}

}  // namespace

FileEntry::FileEntry(File opened)
    : file(std::move(opened)),
      groups(file.groups()),
      dimensions(file.dimensions()),
      variables(file.variables()) {}

std::uint64_t add_handle(Object object, std::uint64_t related_id) {
  Table& all = table();
  const std::lock_guard held(all.lock);
  const std::uint64_t id = all.latest += step;
  all.entries.emplace(id, Entry{.connection = related_id == 0 ? id : all.entries.at(related_id).connection,
                                .object = std::move(object)});
  return id;
}

Release::~Release() {
  std::map<std::uint64_t, Entry> ended;  // destroyed after the lock is released, since that may block
  Table& all = table();
  const std::lock_guard held(all.lock);
  const auto entry = ended.insert(all.entries.extract(whole_of(id_))).position;
  if (entry == ended.end() || entry->second.connection != id_) {
    return;
  }
  for (auto next = all.entries.begin(); next != all.entries.end();) {
    const auto each = next++;
    if (each->second.connection == id_) {
      ended.insert(all.entries.extract(each));
    }
  }
}

std::uint64_t part_id(std::uint64_t related_id, Part part, std::size_t index) {
  return whole_of(related_id) + static_cast<std::uint64_t>(part) * indices + index;
}

Connection& object_of(millrace_connection handle) {
  return find<Connection>(handle.id, "connection", " has ended");
}

Decomposition& object_of(millrace_decomposition handle) {
  return find<Decomposition>(handle.id, "decomposition", " has been freed, or its connection has ended");
}

Pending& object_of(millrace_pending handle) {
  return find<Pending>(handle.id, "pending outcome", " has been waited for, or its connection has ended");
}

FileEntry& file_of(std::uint64_t file_or_part) {
  return find<FileEntry>(whole_of(file_or_part), "file", " is not open");
}

File& object_of(millrace_file handle) {
  return find<FileEntry>(handle.attributes.id, "file", " is not open").file;
}

Group& object_of(millrace_group handle) {
  return find_part(handle.attributes.id, Part::group, &FileEntry::groups, "group");
}

Dimension& object_of(millrace_dimension handle) {
  return find_part(handle.id, Part::dimension, &FileEntry::dimensions, "dimension");
}

Variable& object_of(millrace_variable handle) {
  return find_part(handle.attributes.id, Part::variable, &FileEntry::variables, "variable");
}

OpenStreams& object_of(millrace_streams handle) {
  return find<OpenStreams>(whole_of(handle.attributes.id), "handle of the streams", " is not open");
}

Grid& object_of(millrace_grid handle) {
  return find_part(handle.id, Part::grid, &OpenStreams::grids, "grid");
}

Field& object_of(millrace_field handle) {
  return find_part(handle.attributes.id, Part::field, &OpenStreams::fields, "field");
}

void set_attribute(millrace_attributes owner, const char* name, const Value& value) {
  if (part_of(owner.id) == Part::streams) {
    object_of(millrace_streams{owner}).streams.set_attribute(name, value);
  } else if (part_of(owner.id) == Part::field) {
    object_of(millrace_field{owner}).set_attribute(name, value);
  } else {
    object_of(owner).set_attribute(name, value);
  }
}

Attributes& object_of(millrace_attributes handle) {
  switch (part_of(handle.id)) {
    case Part::group:
      return object_of(millrace_group{handle});
    case Part::variable:
      return object_of(millrace_variable{handle});
    case Part::streams:
    case Part::field:
      fail(ErrorCode::invalid, "the attributes of streams and of their fields can only be set");
    default:
      return object_of(millrace_file{handle});
  }
}

}  // namespace millrace::c
