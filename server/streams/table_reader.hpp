// Reads the tables and the values of a stream file.
#pragma once

#include <vector>

#include "proto/base/spelling.hpp"
#include "proto/model/schema.hpp"
#include "proto/streams/period.hpp"
#include "server/system/toml_text.hpp"

namespace millrace::server {

// These throw an Error that says what the value must be.
std::string text_in(const toml::node& node);
std::string name_in(const toml::node& node);
std::string path_in(const toml::node& node);
std::int64_t integer_in(const toml::node& node, std::int64_t least, std::int64_t most);
double number_in(const toml::node& node);
double fraction_in(const toml::node& node);
bool truth_in(const toml::node& node);
proto::Period period_in(const toml::node& node);
std::vector<double> numbers_in(const toml::node& node);
proto::Attribute attribute_in(std::string_view name, const toml::node& node);
std::vector<proto::Attribute> attributes_in(const toml::node& node);

// The keys of one TOML table. An Error about a value gets the file, the line and the key.
class TableReader {
 public:
  // Throws if the table has a key that is not `known`.
  TableReader(const toml::table& table, const std::string& source, const std::vector<std::string>& known)
      : table_(table), source_(source) {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) == 0) {
        refuse(value, "'", key.str(), "' is not a key here", proto::suggest(key.str(), known));
      }
    }
  }

  template <class... Parts>
  [[noreturn]] void refuse(const toml::node& at, const Parts&... parts) const {
    proto::fail(ErrorCode::invalid, source_, ", line ", at.source().begin.line, ": ", parts...);
  }

  // The value of the key, or else the table itself.
  const toml::node& node(std::string_view key) const {
    return table_.contains(key) ? *table_.get(key) : table_;
  }
  std::uint32_t line(std::string_view key) const { return node(key).source().begin.line; }
  bool has(std::string_view key) const { return table_.contains(key); }

  template <class Parse>
  auto parse_at(const toml::node& value, std::string_view what, Parse parse) const {
    try {
      return parse(value);
    } catch (const Error& error) {
      refuse(value, what, ": ", error.what());
    }
  }

  template <class Target, class Parse>
  void read(std::string_view key, Target& target, Parse parse) const {
    if (has(key)) {
      target = parse_at(node(key), key, parse);
    }
  }

  template <class Target, class Parse>
  void require(std::string_view key, Target& target, Parse parse) const {
    if (!has(key)) {
      refuse(table_, "the key '", key, "' is missing");
    }
    read(key, target, parse);
  }

  // A reader for a value that must be a table, such as `example`.
  TableReader inner(const toml::node& value, std::string_view example,
                    const std::vector<std::string>& known) const {
    if (!value.is_table()) {
      refuse(value, "the value must be a table, such as ", example);
    }
    return {*value.as_table(), source_, known};
  }

 private:
  const toml::table& table_;
  const std::string& source_;
};

}  // namespace millrace::server
