#include "server/storage/hdf5/dataset.hpp"

#include <algorithm>
#include <deque>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::Shape;
using proto::Slab;

constexpr std::uint64_t most_staged_bytes = 16U << 20;

Slab clipped(Slab slab, const Shape& extent) {
  for (std::size_t d = 0; d < extent.size(); ++d) {
    const std::uint64_t room = extent[d] - std::min(extent[d], slab.start[d]);
    slab.count[d] = std::min(slab.count[d], proto::divide_up(room, slab.stride[d]));
  }
  return slab;
}

// The elements of the slab that lie in the box, and their places in the slab.
std::pair<Slab, Box> part_within(Slab slab, const Box& box) {
  Box places = whole(slab.count);
  for (std::size_t d = 0; d < slab.start.size(); ++d) {
    const auto before = [&](std::uint64_t index) {
      return std::min(slab.count[d],
                      proto::divide_up(index - std::min(index, slab.start[d]), slab.stride[d]));
    };
    places.start[d] = before(box.start[d]);
    places.count[d] = before(box.start[d] + box.count[d]) - places.start[d];
    slab.start[d] += places.start[d] * slab.stride[d];
    slab.count[d] = places.count[d];
  }
  return {slab, places};
}

std::byte* bytes_of(std::string& text) {
  return reinterpret_cast<std::byte*>(text.data());
}

}  // namespace

Dataset::Dataset(CrashSafeIo& io, hid_t id, const proto::Variable& variable, const StoredVariable& stored)
    : io_(io),
      variable_(variable),
      stored_(stored),
      id_(id),
      stored_type_(H5Dget_type(id_), "inspect variable", variable.name),
      memory_type_(memory_type(variable.type, stored_type_)) {}

void Dataset::fill_extension(const Shape& old_extent) {
  for (std::size_t d = 0; d < stored_.shape_to_fill.size(); ++d) {
    Box box = intersection(whole(stored_.shape_to_fill), whole(stored_.extent));
    if (old_extent[d] < box.count[d]) {
      box.start[d] = old_extent[d];
      box.count[d] -= old_extent[d];
      write_fill(box);
    }
  }
}

bool Dataset::has_chunked_strings() const {
  return !stored_.chunks.empty() && H5Tis_variable_str(stored_type_) > 0;
}

bool Dataset::has_chunk(const Box& chunk) const {
  hsize_t bytes = 0;
  if (H5Dget_chunk_storage_size(id_, sizes(chunk.start).data(), &bytes) >= 0) {
    return bytes != 0;
  }
  if (!failed_for_absence()) {
    fail_call("read variable", name());
  }
  return false;
}

// Stores every new chunk of strings. To read an absent one, HDF5 would write its fill value to the file,
// which fails for readers that may not write.
void Dataset::allocate_strings(const Shape& old_extent) {
  for (std::size_t d = 0; has_chunked_strings() && d < old_extent.size(); ++d) {
    Box added = whole(stored_.extent);
    added.start[d] = old_extent[d];
    added.count[d] -= old_extent[d];
    if (added.elements() == 0) {
      continue;
    }
    for_each_chunk(added, stored_.chunks, [&](const Box& chunk) {
      if (!has_chunk(chunk)) {
        const Box part = intersection(chunk, whole(stored_.extent));
        const std::vector<const char*> fill(part.elements(), stored_.fill.c_str());
        write_slab(slab_of(part), stored_type_, fill.data());
      }
    });
  }
}

void Dataset::write_fill(const Box& box) {
  const std::uint64_t step = std::min(box.elements(), most_staged_bytes / element_bytes());
  std::vector<std::byte> values(step * element_bytes());
  proto::fill_with(values, stored_.fill);
  for (std::uint64_t first = 0; first < box.elements(); first += step) {
    for (const Slab& part :
         proto::part_of_slab(slab_of(box), first, std::min(step, box.elements() - first))) {
      write_slab(part, memory_type_, values.data());
    }
  }
}

Handle Dataset::selection(const Slab& slab) const {
  Handle space = dataspace(stored_.extent);
  if (!slab.start.empty()) {
    check(H5Sselect_hyperslab(space, H5S_SELECT_SET, sizes(slab.start).data(), sizes(slab.stride).data(),
                              sizes(slab.count).data(), nullptr),
          "select from variable", name());
  }
  return space;
}

void Dataset::write_slab(const Slab& slab, hid_t type, const void* values) const {
  const auto write = [&] {
    check(H5Dwrite(id_, type, dataspace(slab.count), selection(slab), H5P_DEFAULT, values), "write variable",
          name());
  };
  if (variable_.type == Type::string && H5Tis_variable_str(stored_type_) > 0) {
    io_.write_as(Content::metadata, write);  // the elements are addresses in a heap
    io_.preserve_free_space();
  } else if (stored_.plain) {
    if (stored_.sparse && stored_.is_confirmed(slab.start)) {
      io_.require_values_first();  // a new chunk may take the place of confirmed fill values
    }
    io_.write_as(Content::plain_values, write);
  } else {
    io_.write_filtered(write);
  }
}

void Dataset::read_slab(const Slab& slab, hid_t type, void* values) const {
  check(H5Dread(id_, type, dataspace(slab.count), selection(slab), H5P_DEFAULT, values), "read variable",
        name());
}

// HDF5 makes a system call for each run that is contiguous both in memory and in the file. So the part of a
// chunk that is scattered in the block goes through a buffer. A contiguous part is read or written in place.
void Dataset::for_each_piece(const BoxValues& block, const Box& within,
                             const std::function<void(const BoxValues&, bool)>& visit) {
  const auto visit_part = [&](const Box& part) {
    if (std::byte* data = contiguous_part(block, part, element_bytes())) {
      visit({.box = part, .data = data}, false);
    } else {
      staging_.resize(std::max<std::size_t>(staging_.size(), part.elements() * element_bytes()));
      visit({.box = part, .data = staging_.data()}, true);
    }
  };
  const bool direct =
      stored_.chunks.empty() || proto::element_count(stored_.chunks) * element_bytes() > most_staged_bytes;
  if (!direct) {
    for_each_chunk(within, stored_.chunks,
                   [&](const Box& chunk) { visit_part(intersection(chunk, within)); });
  } else if (within.elements() > 0) {
    visit_part(within);
  }
}

void Dataset::write(const BoxValues& block) {
  for_each_piece(block, block.box, [&](const BoxValues& piece, bool staged) {
    if (staged) {
      copy_overlap(block, piece, element_bytes());
    }
    write_slab(slab_of(piece.box), memory_type_, piece.data);
  });
}

void Dataset::read(const BoxValues& block) {
  const auto fill = [&](const BoxValues& target) {
    proto::fill_with({target.data, target.box.elements() * element_bytes()}, stored_.fill);
  };
  const Box present = intersection(block.box, whole(stored_.extent));
  if (present != block.box) {
    fill(block);
  }
  for_each_piece(block, present, [&](const BoxValues& piece, bool staged) {
    if (!stored_.fills_itself && !stored_.preallocated) {
      fill(piece);  // HDF5 may leave the buffer as it is where nothing is allocated
    }
    read_slab(slab_of(piece.box), memory_type_, piece.data);
    if (staged) {
      copy_overlap(piece, block, element_bytes());
    }
  });
}

void Dataset::put(const Slab& slab, std::string_view values) {
  if (variable_.type == Type::string) {
    put_strings(slab, values);
  } else if (is_dense(slab)) {
    write(block_of(slab, values));
  } else {
    write_slab(slab, memory_type_, values.data());
  }
}

std::string Dataset::get(const Slab& slab) {
  const Slab present = clipped(slab, stored_.extent);
  if (variable_.type == Type::string) {
    return get_strings(slab, present);
  }
  const auto filled = [&](const Slab& part) {
    std::string values(proto::element_count(part.count) * element_bytes(), '\0');
    proto::fill_with({bytes_of(values), values.size()}, stored_.fill);
    return values;
  };
  std::string values = filled(slab);
  if (is_dense(slab)) {
    read({.box = {.start = slab.start, .count = slab.count}, .data = bytes_of(values)});
  } else if (present == slab) {
    read_slab(slab, memory_type_, values.data());
  } else if (std::string part = filled(present); !part.empty()) {
    read_slab(present, memory_type_, part.data());
    copy_overlap({.box = whole(present.count), .data = bytes_of(part)},
                 {.box = whole(slab.count), .data = bytes_of(values)}, element_bytes());
  }
  return values;
}

// HDF5 adds strings only to heaps that it has read, and otherwise begins a new one of 4 KiB. So this reads
// the strings just before the slab, which are likely to lie in a heap that has room.
void Dataset::load_latest_heaps(const Slab& slab) const {
  constexpr std::uint64_t most_strings = 8;
  if (slab.start.empty() || slab.start[0] == 0) {
    return;
  }
  Slab previous = slab_of({.start = slab.start, .count = Shape(slab.start.size(), 1)});
  previous.count[0] = std::min(slab.start[0], most_strings);
  previous.start[0] -= previous.count[0];
  get_strings(previous, previous);
}

void Dataset::put_strings(const Slab& slab, std::string_view values) const {
  const std::vector<const char*> strings = string_pointers(values);
  if (H5Tis_variable_str(stored_type_) > 0) {
    load_latest_heaps(slab);
    write_slab(slab, stored_type_, strings.data());
    return;
  }
  const std::size_t width = H5Tget_size(stored_type_);
  std::string padded;
  for (const std::string_view string : strings) {
    padded.append(string.substr(0, width)).append(width - std::min(width, string.size()), '\0');
  }
  write_slab(slab, stored_type_, padded.data());
}

void Dataset::check_fits(std::string_view values) const {
  if (variable_.type != Type::string || H5Tis_variable_str(stored_type_) > 0) {
    return;
  }
  const std::size_t width = H5Tget_size(stored_type_);
  for (const std::string_view string : string_pointers(values)) {
    if (string.size() > width) {
      proto::fail(ErrorCode::range, "variable '", name(), "' holds strings of up to ", width,
                  " bytes, and one has ", string.size());
    }
  }
}

// Absent chunks are left out, since HDF5 cannot read them without writing to the file.
std::string Dataset::get_strings(const Slab& slab, const Slab& present) const {
  std::vector<const char*> all(proto::element_count(slab.count), stored_.fill.c_str());
  std::deque<std::string> found;
  const auto read_part = [&](const Slab& part, const Box& places) {
    found.push_back(read_strings(stored_type_, places.elements(),
                                 [&](hid_t type, void* values) { read_slab(part, type, values); }));
    std::vector<const char*> pointers = string_pointers(found.back());
    copy_overlap({.box = places, .data = reinterpret_cast<std::byte*>(pointers.data())},
                 {.box = whole(slab.count), .data = reinterpret_cast<std::byte*>(all.data())},
                 sizeof(const char*));
  };
  if (proto::element_count(present.count) > 0 && has_chunked_strings()) {
    for_each_chunk(bounds_of(present), stored_.chunks, [&](const Box& chunk) {
      if (const auto [part, places] = part_within(present, chunk);
          places.elements() > 0 && has_chunk(chunk)) {
        read_part(part, places);
      }
    });
  } else if (proto::element_count(present.count) > 0) {
    read_part(present, whole(present.count));
  }
  std::string joined;
  for (const char* string : all) {
    joined.append(string).push_back('\0');
  }
  return joined;
}

}  // namespace millrace::server::hdf5
