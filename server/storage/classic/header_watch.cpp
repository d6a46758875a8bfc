#include "server/storage/classic/header_watch.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/hashing.hpp"
#include "server/storage/classic/header.hpp"

namespace millrace::server::classic {

void HeaderWatch::start() {
  version_ = proto::version_of(file_.number());
  signature_ = file_.read(0, record_count_offset, options_.name);
}

// Leaves out the number of records.
std::uint64_t HeaderWatch::hash_of_header() const {
  std::string header = file_.read(0, geometry_.header_size(), options_.name);
  header.erase(std::min<std::size_t>(record_count_offset, header.size()),
               encode_record_count(options_.format, 0).size());
  return proto::hash_of_bytes(header);
}

bool HeaderWatch::is_in_place(proto::VariableId id, const proto::Schema& schema,
                              const Geometry& geometry) const {
  const proto::VariableId now = schema.find_variable(schema_[id].name).value_or(id);
  return index_of(now) < geometry.variables() && schema[now].type == schema_[id].type &&
         schema.record_shape(now) == schema_.record_shape(id) &&
         geometry.origin(now) == geometry_.origin(id) &&
         (geometry.record_stride(now) == geometry_.record_stride(id) || record_count(schema_) < 2);
}

// Returns false if it cannot tell, because the header is being written just now.
bool HeaderWatch::find_moved() {
  proto::Schema schema(options_.format);
  Geometry geometry;
  if (file_.read(0, signature_.size(), options_.name) == signature_) {
    try {
      const std::vector<std::uint64_t> offsets = parse_header(file_, options_, schema);
      geometry = Geometry(offsets, schema);
    } catch (const Error&) {
      return false;
    }
  }
  moved_.clear();
  for (std::uint32_t number = 0; number < geometry_.variables(); ++number) {
    const proto::VariableId id{number};
    if (proto::element_count(schema_.shape(id)) > 0 && !is_in_place(id, schema, geometry)) {
      moved_.insert(id);
    }
  }
  return true;
}

void HeaderWatch::check(std::span<const proto::VariableId> variables) {
  if (const std::optional<proto::FileVersion> version = proto::version_of(file_.number());
      version != version_) {
    const std::uint64_t hash = hash_of_header();
    const bool is_settled = hash == header_hash_ || find_moved();
    if (is_settled) {
      version_ = version;
      header_hash_ = hash;
    }
  }
  for (const proto::VariableId variable : variables) {
    if (moved_.contains(variable)) {
      proto::fail(ErrorCode::bad_file, "another program has moved or replaced variable '",
                  schema_[variable].name, "' of '", options_.name, "'; open the file again");
    }
  }
}

}  // namespace millrace::server::classic
