// Files and what they hold. Inquiries are local. Calls that change a file are collective, except for put().
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/decomposition.hpp"
#include "millrace/values.hpp"

namespace millrace {

namespace detail {
struct FileState;
struct Internal;
struct PendingState;
}  // namespace detail

struct Unlimited {};
inline constexpr Unlimited unlimited{};

struct CreateOptions {
  Format format = Format::cdf5;
  bool clobber = true;                       // false refuses a path that exists
  bool publish_at_sync = false;              // rename NAME.partial at the first sync, not at close
  std::uint64_t header_reserve = 64U << 10;  // bytes left free in a classic header for later definitions
  std::uint64_t stripe_size = 0;             // 0 leaves it to the server
  std::uint32_t stripe_count = 0;            // likewise; UINT32_MAX takes all storage targets
  std::map<std::string, std::string> hints;  // for MPI-IO
};

struct OpenOptions {
  Mode mode = Mode::read;
  std::uint64_t stripe_size = 0;
  std::map<std::string, std::string> hints;

  // With Mode::read: fetch what the model is likely to read next. A read or a get_all whose values have
  // arrived is then a local copy, and does not wait for the other ranks.
  bool read_ahead = false;
};

// All but the fill value need netCDF-4.
struct VariableOptions {
  std::optional<Value> fill_value;  // converted to the variable's type
  Extents chunks;                   // the server chooses any length that is 0, or all if this is empty
  Compression compression;
  int keep_bits = 0;  // mantissa bits to keep (lossy); 0 keeps all
};

// A rectangular part of a variable. An empty `start` is the origin and an empty `stride` is 1. An empty
// `count` reaches to the end of each dimension, except that a put covers as many records as it has values
// for.
struct Slab {
  Extents start;
  Extents count;
  Extents stride;
};

// The outcome of a sync or a close that was started. finish() reports it if nobody waits.
class MILLRACE_API Pending {
 public:
  explicit Pending(std::shared_ptr<detail::PendingState> state) : state_(std::move(state)) {}

  bool ready() const;
  void wait();  // throws the same Error on every rank

 private:
  friend struct detail::Internal;

  std::shared_ptr<detail::PendingState> state_;
};

class MILLRACE_API Dimension {
 public:
  Dimension(std::shared_ptr<detail::FileState> file, std::uint32_t id) : file_(std::move(file)), id_(id) {}

  std::uint32_t id() const { return id_; }  // its place in File::dimensions()
  std::string name() const;
  bool is_unlimited() const;

  // Records that other ranks added by put() count from the next sync.
  std::int64_t length() const;

 private:
  friend class File;
  friend struct detail::Internal;
  std::shared_ptr<detail::FileState> file_;
  std::uint32_t id_;
};

// What files, groups and variables have in common. Rank 0's values are the ones stored.
class MILLRACE_API Attributes {
 public:
  void set_attribute(std::string_view name, const Value& value);
  void remove_attribute(std::string_view name);

  std::vector<std::string> attribute_names() const;
  bool has_attribute(std::string_view name) const;
  Value attribute(std::string_view name) const;

 protected:
  friend struct detail::Internal;

  Attributes(std::shared_ptr<detail::FileState> file, std::uint32_t id, bool of_variable)
      : file_(std::move(file)), id_(id), of_variable_(of_variable) {}

  std::shared_ptr<detail::FileState> file_;
  std::uint32_t id_;
  bool of_variable_;
};

class MILLRACE_API Group : public Attributes {
 public:
  Group(std::shared_ptr<detail::FileState> file, std::uint32_t id) : Attributes(std::move(file), id, false) {}

  std::string name() const;
};

// Numbers are converted between the caller's type and the variable's. One that does not fit becomes the fill
// value and is reported as ErrorCode::range: by the read or get, or after writing by the next sync or close.
class MILLRACE_API Variable : public Attributes {
 public:
  Variable(std::shared_ptr<detail::FileState> file, std::uint32_t id)
      : Attributes(std::move(file), id, true) {}

  std::uint32_t id() const { return id_; }  // its place in File::variables()
  std::string name() const;
  Type type() const;  // throws for a type that is not supported
  std::vector<Dimension> dimensions() const;
  Extents shape() const;
  bool has_records() const;  // its first dimension is unlimited
  Value fill_value() const;  // _FillValue, or netCDF's default
  Extents chunks() const;    // as the user set them, or as an opened file has them
  Compression compression() const;
  int keep_bits() const;

  // The kind of user-defined type ("compound", "enum") that keeps its values from being read; else empty.
  std::string unsupported() const;

  // These may be called only before the variable's first write.
  void set_chunks(const Extents& chunks);
  void set_compression(Compression compression);
  void set_keep_bits(int keep_bits);

  // Copies the values and returns: they may be reused at once, and are durable after sync() or close().
  // A record number is required exactly when the variable has records.
  void write(const Decomposition& decomposition, Input values, std::optional<std::int64_t> record = {});

  // Waits for all ranks, unless the values were fetched ahead. Skipped elements and halos keep their values.
  void read(const Decomposition& decomposition, Output values, std::optional<std::int64_t> record = {}) const;

  // The same for a region of the variable, in which the decomposition's cells lie in C order. An empty
  // `count` is the decomposition's shape, and 1 along any dimensions before those. Cells outside the region
  // keep their values. These are templates only so that a last argument of {} still means no record.
  template <class = void>
  void write(const Decomposition& decomposition, Input values, const Slab& region) {
    write_region(decomposition, values, region);
  }
  template <class = void>
  void read(const Decomposition& decomposition, Output values, const Slab& region) const {
    read_region(decomposition, values, region);
  }

  // Independent: any one rank may call these. Text shorter than its slab is padded with NULs.
  void put(Input values, const Slab& slab = {});
  void put(const std::vector<std::string>& strings, const Slab& slab = {});
  void get(Output values, const Slab& slab = {}) const;
  std::vector<std::string> get_strings(const Slab& slab = {}) const;

  // Collective: rank 0's values are stored, and every rank receives what is read.
  void put_all(Input values, const Slab& slab = {});
  void put_all(const std::vector<std::string>& strings, const Slab& slab = {});
  void get_all(Output values, const Slab& slab = {}) const;
  std::vector<std::string> get_strings_all(const Slab& slab = {}) const;

  // The number of elements that a get of `slab` returns.
  std::size_t count(const Slab& slab = {}) const;

  template <Element T>
  std::vector<T> get(const Slab& slab = {}) const {
    std::vector<T> values(count(slab));
    get(values, slab);
    return values;
  }

  template <Element T>
  std::vector<T> get_all(const Slab& slab = {}) const {
    std::vector<T> values(count(slab));
    get_all(values, slab);
    return values;
  }

 private:
  void write_region(const Decomposition& decomposition, Input values, const Slab& region);
  void read_region(const Decomposition& decomposition, Output values, const Slab& region) const;
};

// An open netCDF file. Its attributes are the global ones. In netCDF-4 a name may be a path, "forecast/T",
// and the groups on the path are added as needed. The destructor is not collective: finish() closes a file
// that was left open, or abandons it if an exception destroyed its File.
class MILLRACE_API File : public Attributes {
 public:
  explicit File(std::shared_ptr<detail::FileState> file);
  File(File&&) noexcept = default;
  File& operator=(File&& other) noexcept;
  ~File();

  std::filesystem::path path() const;
  Format format() const;
  bool is_open() const;

  Group add_group(std::string_view name);
  Dimension add_dimension(std::string_view name, std::int64_t length);
  Dimension add_dimension(std::string_view name, Unlimited);
  Variable add_variable(std::string_view name, Type type, const std::vector<Dimension>& dimensions = {},
                        const VariableOptions& options = {});

  template <Element T>
  Variable add_variable(std::string_view name, const std::vector<Dimension>& dimensions = {},
                        const VariableOptions& options = {}) {
    return add_variable(name, type_of<T>(), dimensions, options);
  }

  // In the order of their definition. The root is not among the groups.
  std::vector<Group> groups() const;
  std::vector<Dimension> dimensions() const;
  std::vector<Variable> variables() const;

  bool has_group(std::string_view name) const;
  bool has_dimension(std::string_view name) const;
  bool has_variable(std::string_view name) const;
  Group group(std::string_view name) const;
  Dimension dimension(std::string_view name) const;
  Variable variable(std::string_view name) const;

  // Starts to fetch `record` of every variable that fits the decomposition, as far as there is room for it.
  // Without `record`, it fetches the fitting variables that have no records. Reading one of them with this
  // decomposition is then a local copy. It does nothing past the last record, or if the file is writable.
  void prefetch(const Decomposition& decomposition, std::optional<std::int64_t> record = {});

  // Waits until the server has carried out every call so far, and throws the file's failure if it has one.
  // It flushes nothing: use it after create() to learn at once that a directory is missing.
  void check();

  // When these succeed, all that was written is on storage. A new file is NAME.partial until close()
  // succeeds.
  void sync();
  void close();
  Pending sync_async();
  Pending close_async();

  // Closes the file without giving a new one its final name, and does not wait.
  void abandon();

 private:
  void drop() noexcept;

  int exceptions_at_birth_;
};

}  // namespace millrace
