// A file together with what it holds.
#pragma once

#include <exception>
#include <functional>
#include <span>

#include "server/storage/hdf5/catalog.hpp"
#include "server/storage/hdf5/chunking.hpp"
#include "server/storage/hdf5/dataset.hpp"
#include "server/storage/hdf5/file.hpp"

namespace millrace::server::hdf5 {

// Lets an aggregator that has failed go on making the calls that the others wait for.
class FirstFailure {
 public:
  void guard(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception&) {
      first_ = first_ ? first_ : std::current_exception();
    }
  }
  bool happened() const { return first_ != nullptr; }
  void rethrow() const {
    if (first_) {
      std::rethrow_exception(first_);
    }
  }

 private:
  std::exception_ptr first_;
};

// Keeps the file's definitions up with the schema, and decides who has the file open. A dataset grows when it
// is next written, or else at a flush, so that a new record does not open every variable.
// Every call that is not const is collective.
class Store {
 public:
  Store(Library& library, const BackendOptions& options, const proto::Schema& schema, bool exists);

  // Reads an existing file's definitions into `schema`, which is the one that it was made with.
  void load(proto::Schema& schema);

  void define();
  void flush();
  void close();

  File& file() { return file_; }
  const File& file() const { return file_; }
  const proto::Schema& schema() const { return schema_; }
  const StoredVariable& operator[](proto::VariableId id) const { return catalog_.variables[index_of(id)]; }
  proto::Shape shape(proto::VariableId id) const { return defined_shape(catalog_, schema_[id]); }
  std::vector<Block> blocks(const Extent& extent) const;

  // How the file is open for everything but strings.
  const Access& usual_access() const { return usual_; }

  // Opens the file in a way that reaches these variables. If they are to change, also claims room for
  // `bytes` more than is owed already.
  void enter(std::span<const proto::VariableId> variables);
  void prepare_change(std::span<const proto::VariableId> variables, std::uint64_t bytes = 0);

  // Within File::look() or change(). Nothing on an aggregator that does not have the file open.
  std::optional<Dataset> open(proto::VariableId id);
  std::optional<Dataset> open_extended(proto::VariableId id);

 private:
  Alignment alignment() const;
  Access alone() const { return {Access::Kind::single, usual_.owner}; }
  void choose_access();
  void apply_definitions();
  void count_growth();
  void extend_all(bool strings);
  void complete();

  Library& library_;
  const proto::Schema& schema_;
  File file_;
  Catalog catalog_;
  Access usual_;
  std::optional<std::uint32_t> turn_;  // its owner, once it has needed one
  std::optional<std::uint64_t> revision_;
  std::uint64_t growth_ = 0;  // bytes that extending every dataset will take
  bool unflushed_ = false;
};

}  // namespace millrace::server::hdf5
