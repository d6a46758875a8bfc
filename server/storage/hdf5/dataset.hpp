// Reads and writes one variable's values with H5Dread and H5Dwrite. This is for slabs, for strings, and for
// storage that other programs chose and that we cannot read or write by address.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/storage/hdf5/file/crash_safe_io.hpp"
#include "server/storage/hdf5/geometry/boxes.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// A Dataset lives for one operation. What lies beyond the stored extent reads as fill, as in netCDF-C.
class Dataset {
 public:
  Dataset(CrashSafeIo& io, hid_t id, const proto::Variable& variable, const StoredVariable& stored);

  // Call these just after the dataset has been extended. They write fill values into the new part.
  void fill_extension(const proto::Shape& old_extent);
  void allocate_strings(const proto::Shape& old_extent);

  void write(const BoxValues& block);
  void read(const BoxValues& block);
  void put(const proto::Slab& slab, std::string_view values);
  std::string get(const proto::Slab& slab);

  // Throws if a string is too long for a dataset of fixed width.
  void check_fits(std::string_view values) const;

 private:
  const std::string& name() const { return variable_.name; }
  std::size_t element_bytes() const { return size_of(variable_.type); }
  bool has_chunked_strings() const;
  bool has_chunk(const Box& chunk) const;
  Handle selection(const proto::Slab& slab) const;
  void write_slab(const proto::Slab& slab, hid_t type, const void* values) const;
  void read_slab(const proto::Slab& slab, hid_t type, void* values) const;
  void for_each_piece(const BoxValues& block, const Box& within,
                      const std::function<void(const BoxValues& piece, bool staged)>& visit);
  void write_fill(const Box& box);
  void load_latest_heaps(const proto::Slab& slab) const;
  void put_strings(const proto::Slab& slab, std::string_view values) const;
  std::string get_strings(const proto::Slab& slab, const proto::Slab& present) const;

  CrashSafeIo& io_;
  const proto::Variable& variable_;
  const StoredVariable& stored_;
  hid_t id_;
  Handle stored_type_;
  Handle memory_type_;
  std::vector<std::byte> staging_;
};

}  // namespace millrace::server::hdf5
