// The effect of a [[file]] rule on one new file. The ranks keep the schema that they asked for, and the
// server stores a changed one.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "proto/model/file_options.hpp"
#include "proto/model/schema.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

class AppliedRule {
 public:
  // Finds the first rule that matches the path, if any, and changes `options` by it.
  static std::optional<AppliedRule> find(std::span<const FileRule> rules, const std::filesystem::path& path,
                                         proto::FileOptions& options);

  const std::string& match() const { return rule_.match; }

  // The definition as it is stored.
  proto::Definition change(const proto::Schema& stored, proto::Definition definition);

  // Whether a variable may be rounded depends on attributes that can come after it. So call this before any
  // values are stored, and apply what it returns.
  std::vector<proto::Definition> decide_rounding(const proto::Schema& stored);

  bool rounds() const { return rounds_; }  // whether decide_rounding() has chosen any variable

 private:
  explicit AppliedRule(FileRule rule) : rule_(std::move(rule)) {}

  proto::Encoding changed(Format format, const proto::Variable& variable, proto::Encoding asked) const;
  bool is_excepted(const proto::Variable& variable) const;

  FileRule rule_;
  std::map<proto::VariableId, int> asked_bits_;  // the model's own keep_bits
  bool undecided_ = false;                       // there are definitions that decide_rounding() has not seen
  bool rounds_ = false;
};

}  // namespace millrace::server
