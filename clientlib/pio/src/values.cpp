// Attributes, and the values of variables that are not decomposed. Those of the system's root are stored.
#include <algorithm>
#include <bit>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "transfers.hpp"

namespace millrace::pio {
namespace {

constexpr const char* fill_attribute = "_FillValue";

Attributes& owner_of(PioFile& file, int varid) {
  return varid == PIO_GLOBAL ? static_cast<Attributes&>(file.handle) : file.variable(varid).handle;
}

Value attribute_of(PioFile& file, int varid, const char* name) {
  const Attributes& owner = owner_of(file, varid);
  if (!owner.has_attribute(checked_name(name))) {
    const std::string whose = varid == PIO_GLOBAL ? "" : file.variable(varid).handle.name();
    require(false, PIO_ENOTATT, file.path, " has no attribute '", whose, ":", name, "'");
  }
  return owner.attribute(name);
}

std::vector<std::string> strings_at(const void* data, std::size_t count) {
  std::vector<std::string> strings;
  for (const char* text : std::span(static_cast<const char* const*>(data), count)) {
    strings.emplace_back(text == nullptr ? "" : text);
  }
  return strings;
}

// A NUL ends each string.
std::vector<std::string> strings_in(const std::string& bytes) {
  std::vector<std::string> strings;
  for (std::size_t first = 0; first < bytes.size(); first += strings.back().size() + 1) {
    strings.emplace_back(&bytes[first]);
  }
  return strings;
}

// As in netCDF, the caller frees each string.
void give_strings(const std::vector<std::string>& strings, void* data) {
  std::ranges::transform(strings, static_cast<char**>(data),
                         [](const std::string& text) { return strdup(text.c_str()); });
}

// The root's values, in the type in which they are stored.
struct Converted {
  std::string bytes;
  bool all_fit = true;

  Converted() = default;
  Converted(const Input& values, Type type, std::string_view fill)
      : bytes(values.count * size_of(type), '\0') {
    all_fit = detail::Internal::convert(values, {type, bytes.data(), values.count}, fill) == 0;
  }
};

// Collective. The root alone runs `make`, so the other ranks' arguments do not matter. All get its bytes, and
// learn whether all of its `converted` values fit.
std::string share_from_root(const System& system, Converted& converted,
                            const std::function<std::string()>& make) {
  std::string bytes = system.comm->compute_on(system.root, [&] {
    std::string made = make();
    made.push_back(converted.all_fit ? '1' : '0');
    return made;
  });
  converted.all_fit = bytes.back() == '1';
  bytes.pop_back();
  return bytes;
}

// Called after the values are stored: netCDF reports one that did not fit, but keeps the others and the file.
void require_all_fit(const PioFile& file, const std::string& name, const Converted& converted) {
  require(converted.all_fit, PIO_ERANGE, file.path, ": a value does not fit the type of '", name, "'");
}

bool is_integer(Type type) {
  return type != Type::text && type != Type::string && type != Type::float32 && type != Type::float64;
}

// An attribute has no fill value to stand for an integer that does not fit, so netCDF keeps its low bytes.
void keep_low_bytes(const Input& values, Type type, std::string& bytes) {
  const Type widest = values.type == Type::uint64 ? Type::uint64 : Type::int64;
  std::vector<std::uint64_t> wide(values.count);
  Value(values).copy_to({widest, wide.data(), wide.size()});
  const std::size_t width = size_of(type);
  const std::size_t low = std::endian::native == std::endian::little ? 0 : sizeof(std::uint64_t) - width;
  for (std::size_t i = 0; i < wide.size(); ++i) {
    std::copy_n(reinterpret_cast<const char*>(&wide[i]) + low, width, &bytes[i * width]);
  }
}

void give_value(const PioFile& file, const Value& value, const std::string& name, const Memory& to) {
  require(to.data != nullptr, PIO_EINVAL, "the buffer for '", name, "' is a null pointer");
  const Type type = type_in_memory(file, to, value.type(), name);
  if (type == Type::string) {
    give_strings(value.strings(), to.data);
  } else if (type == Type::text) {
    value.bytes().copy(static_cast<char*>(to.data), to.room);
  } else {
    require(value.count() <= to.room, PIO_EINVAL, file.path, ": '", name, "' has ", value.count(),
            " values, and the buffer holds ", to.room);
    value.copy_to({type, to.data, value.count()});
  }
}

// Fills in the slab's defaults, checks its bounds with netCDF's three statuses for them, and returns the
// number of elements.
std::size_t measure(const PioFile& file, const Variable& variable, Slab& slab, bool may_grow) {
  const Extents shape = variable.shape();
  slab.start.resize(shape.size());
  std::size_t elements = 1;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const bool grows = may_grow && d == 0 && variable.has_records();
    const std::int64_t stride = slab.stride.empty() ? 1 : slab.stride[d];
    require(stride >= 1, PIO_ESTRIDE, file.path, ": a stride in variable '", variable.name(), "' is ",
            stride);
    if (slab.count.size() == d) {
      slab.count.push_back(std::max<std::int64_t>(0, (shape[d] - slab.start[d] + stride - 1) / stride));
    }
    const bool inside = slab.start[d] < shape[d] || (slab.start[d] == shape[d] && slab.count[d] == 0);
    require(slab.start[d] >= 0 && (grows || inside), PIO_EINVALCOORDS, file.path, ": start ", slab.start[d],
            " is outside a dimension of length ", shape[d], " in variable '", variable.name(), "'");
    require(
        slab.count[d] >= 0 && (grows || slab.count[d] <= (shape[d] - slab.start[d] + stride - 1) / stride),
        PIO_EEDGE, file.path, ": start ", slab.start[d], " and count ", slab.count[d],
        " pass the end of a dimension of length ", shape[d], " in variable '", variable.name(), "'");
    elements *= slab.count[d];
  }
  return elements;
}

void check_room(const PioFile& file, const Variable& variable, const Memory& memory, Type type,
                std::size_t needed) {
  require(type == Type::text || needed <= memory.room, PIO_EINVAL, file.path, ": ", needed,
          " values of variable '", variable.name(), "' were asked for, and the buffer holds ", memory.room);
}

// The slab has a start and a count for every dimension.
std::string packed_slab(Slab slab) {
  slab.stride.resize(slab.start.size(), 1);
  std::string packed;
  for (const Extents* list : {&slab.start, &slab.count, &slab.stride}) {
    packed.append(reinterpret_cast<const char*>(list->data()), std::span(*list).size_bytes());
  }
  return packed;
}

Slab unpacked_slab(const std::string& bytes) {
  Slab slab;
  std::size_t taken = 0;
  for (Extents* list : {&slab.start, &slab.count, &slab.stride}) {
    list->resize(bytes.size() / 3 / sizeof(std::int64_t));
    taken += bytes.copy(reinterpret_cast<char*>(list->data()), bytes.size() / 3, taken);
  }
  return slab;
}

// The start, count and stride of a call of the C interface. A null list takes its default.
struct Bounds {
  const PIO_Offset* start = nullptr;
  const PIO_Offset* count = nullptr;
  const PIO_Offset* stride = nullptr;
  bool one_element = false;

  Slab slab(const Variable& variable) const {
    const std::size_t rank = variable.dimensions().size();
    const auto list = [&](const PIO_Offset* first) {
      return Extents(std::span(first, first == nullptr ? 0 : rank));
    };
    return {.start = list(start),
            .count = one_element ? Extents(std::vector(rank, 1)) : list(count),
            .stride = list(stride)};
  }
};

int put(int ncid, int varid, const Bounds& bounds, const Memory& from) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    put_slab(
        file, variable.handle, [&] { return bounds.slab(variable.handle); }, from);
  });
}

int get(int ncid, int varid, const Bounds& bounds, const Memory& to) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    get_slab(file, variable.handle, bounds.slab(variable.handle), to);
  });
}

int put_att(int ncid, int varid, const char* name, int type, PIO_Offset length, const Memory& from) {
  return using_file(ncid, [&](PioFile& file) { put_attribute(file, varid, name, type, length, from); });
}

int get_att(int ncid, int varid, const char* name, const Memory& to) {
  return with_file(ncid, [&](PioFile& file) { get_attribute(file, varid, name, to); });
}

}  // namespace

Type type_in_memory(const PioFile& file, const Memory& memory, Type stored, const std::string& name) {
  const Type type = memory.type.value_or(stored);
  const auto is_number = [](Type each) { return each != Type::text && each != Type::string; };
  require(type == stored || (is_number(type) && is_number(stored)), PIO_ECHAR, file.path, ": '", name,
          "' does not convert between text and numbers");
  // The two oldest formats have one type for bytes, with or without a sign.
  const bool narrow = file.handle.format() == Format::cdf1 || file.handle.format() == Format::cdf2;
  return narrow && type == Type::uint8 && stored == Type::int8 ? stored : type;
}

void put_attribute(PioFile& file, int varid, const char* name, int type, PIO_Offset length,
                   const Memory& from) {
  checked_name(name);
  file.begin_definition();
  Attributes& owner = owner_of(file, varid);
  // Inquiries are answered on each rank, so each must hold what the file holds. The type follows the values.
  Converted converted;
  std::string bytes = share_from_root(*file.system, converted, [&] {
    require(length >= 0 && from.data != nullptr, PIO_EINVAL, "attribute '", name, "' lacks its values");
    const Type stored = checked_type(type);
    const Input values(type_in_memory(file, from, stored, name), from.data, static_cast<std::size_t>(length));
    if (stored == Type::string) {
      return Value(strings_at(values.data, values.count)).bytes() + static_cast<char>(stored);
    }
    converted = Converted(values, stored, {});
    if (!converted.all_fit && is_integer(values.type) && is_integer(stored)) {
      keep_low_bytes(values, stored, converted.bytes);
    }
    return std::move(converted.bytes) + static_cast<char>(stored);
  });
  const auto stored = static_cast<Type>(bytes.back());
  bytes.pop_back();
  if (stored == Type::string) {
    owner.set_attribute(name, strings_in(bytes));
  } else {
    owner.set_attribute(name, Input(stored, bytes.data(), bytes.size() / size_of(stored)));
  }
  require_all_fit(file, name, converted);
}

void get_attribute(PioFile& file, int varid, const char* name, const Memory& to) {
  const Value value = attribute_of(file, varid, name);
  give_value(file, value, name, to);
}

void get_fill_value(PioFile& file, FileVariable& variable, int* no_fill, const Memory& to) {
  answer(no_fill, !variable.fills.value_or(true));
  if (to.data != nullptr) {
    give_value(file, variable.handle.fill_value(), fill_attribute, to);
  }
}

void put_slab(PioFile& file, Variable& variable, const std::function<Slab()>& given, const Memory& from) {
  file.require_writable();
  const Type stored = variable.type();
  Input values(stored, from.data, 0);  // stays empty on the other ranks
  Converted converted;
  const Slab slab = unpacked_slab(share_from_root(*file.system, converted, [&] {
    require(from.data != nullptr, PIO_EINVAL, "the buffer for '", variable.name(), "' is a null pointer");
    const Type type = type_in_memory(file, from, stored, variable.name());
    Slab checked = given();
    const std::size_t count = measure(file, variable, checked, true);
    check_room(file, variable, from, type, count);
    values.count = std::min(count, from.room);
    if (type != stored) {
      converted = Converted({type, from.data, count}, stored, variable.fill_value().bytes());
      values.data = converted.bytes.data();
    }
    return packed_slab(std::move(checked));
  }));
  if (stored == Type::string) {
    variable.put_all(strings_at(values.data, values.count), slab);
  } else {
    variable.put_all(values, slab);
  }
  require_all_fit(file, variable.name(), converted);
}

void get_slab(PioFile& file, const Variable& variable, Slab slab, const Memory& to) {
  require(to.data != nullptr, PIO_EINVAL, "the buffer for '", variable.name(), "' is a null pointer");
  const Type type = type_in_memory(file, to, variable.type(), variable.name());
  const std::size_t count = measure(file, variable, slab, false);
  check_room(file, variable, to, type, count);
  if (type == Type::string) {
    give_strings(variable.get_strings_all(slab), to.data);
  } else if (count > to.room) {
    std::copy_n(variable.get_all<char>(slab).begin(), to.room, static_cast<char*>(to.data));
  } else {
    variable.get_all({type, to.data, count}, slab);
  }
}

}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_put_att(int ncid, int varid, const char* name, nc_type type, PIO_Offset length, const void* values) {
  return put_att(ncid, varid, name, type, length, memory_at(values));
}

int PIOc_put_att_text(int ncid, int varid, const char* name, PIO_Offset length, const char* text) {
  return put_att(ncid, varid, name, PIO_CHAR, length, memory_at(text));
}

int PIOc_get_att(int ncid, int varid, const char* name, void* values) {
  return get_att(ncid, varid, name, memory_at(values));
}

int PIOc_get_att_text(int ncid, int varid, const char* name, char* text) {
  return get_att(ncid, varid, name, memory_at(text));
}

int PIOc_inq_att(int ncid, int varid, const char* name, nc_type* type, PIO_Offset* length) {
  return with_file(ncid, [&](PioFile& file) {
    const Value value = attribute_of(file, varid, name);
    answer(type, value.type());
    answer(length, value.count());
  });
}

int PIOc_inq_atttype(int ncid, int varid, const char* name, nc_type* type) {
  return PIOc_inq_att(ncid, varid, name, type, nullptr);
}

int PIOc_inq_attlen(int ncid, int varid, const char* name, PIO_Offset* length) {
  return PIOc_inq_att(ncid, varid, name, nullptr, length);
}

int PIOc_inq_attid(int ncid, int varid, const char* name, int* number) {
  return with_file(ncid, [&](PioFile& file) {
    attribute_of(file, varid, name);
    const std::vector<std::string> names = owner_of(file, varid).attribute_names();
    answer(number, std::ranges::find(names, name) - names.begin());
  });
}

int PIOc_inq_attname(int ncid, int varid, int number, char* name) {
  return with_file(ncid, [&](PioFile& file) {
    const std::vector<std::string> names = owner_of(file, varid).attribute_names();
    require(number >= 0 && number < std::ssize(names), PIO_ENOTATT, file.path, " has no attribute number ",
            number, " there");
    answer_name(name, names[number]);
  });
}

int PIOc_rename_att(int ncid, int varid, const char* name, const char* new_name) {
  return using_file(ncid, [&](PioFile& file) {
    checked_name(new_name);
    const Value value = attribute_of(file, varid, name);
    file.begin_definition();
    Attributes& owner = owner_of(file, varid);
    require(!owner.has_attribute(new_name), PIO_ENAMEINUSE, file.path, " already has an attribute '",
            new_name, "' there");
    owner.set_attribute(new_name, value);
    owner.remove_attribute(name);
  });
}

int PIOc_copy_att(int from_ncid, int from_varid, const char* name, int to_ncid, int to_varid) {
  return using_file(to_ncid, [&](PioFile& target) {
    PioFile* source = tables().files.find(from_ncid);
    require(source != nullptr, PIO_EBADID, "there is no open file ", from_ncid);
    const Value value = attribute_of(*source, from_varid, name);
    target.begin_definition();
    owner_of(target, to_varid).set_attribute(name, value);
  });
}

int PIOc_del_att(int ncid, int varid, const char* name) {
  return using_file(ncid, [&](PioFile& file) {
    attribute_of(file, varid, name);
    file.begin_definition();
    owner_of(file, varid).remove_attribute(name);
  });
}

int PIOc_def_var_fill(int ncid, int varid, int mode, const void* value) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    require(mode == PIO_NOFILL || (mode == PIO_FILL && value != nullptr), PIO_EINVAL, "variable '",
            variable.handle.name(), "' needs PIO_NOFILL, or PIO_FILL and a value");
    if (mode == PIO_FILL) {
      put_attribute(file, varid, fill_attribute, static_cast<int>(variable.handle.type()), 1,
                    memory_at(value));
    }
    variable.fills = mode == PIO_FILL;
  });
}

int PIOc_inq_var_fill(int ncid, int varid, int* no_fill, void* value) {
  return with_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    get_fill_value(file, variable, no_fill, memory_at(value));
  });
}

#define DEFINE_ATTRIBUTES(suffix, T)                                                               \
  int PIOc_put_att##suffix(int ncid, int varid, const char* name, nc_type type, PIO_Offset length, \
                           const T* values) {                                                      \
    return put_att(ncid, varid, name, type, length, memory_at(values));                            \
  }                                                                                                \
  int PIOc_get_att##suffix(int ncid, int varid, const char* name, T* values) {                     \
    return get_att(ncid, varid, name, memory_at(values));                                          \
  }
MILLRACE_PIO_NUMBERS(DEFINE_ATTRIBUTES)

#define DEFINE_SLABS(verb, suffix, Pointer)                                                             \
  int PIOc_##verb##_var##suffix(int ncid, int varid, Pointer values) {                                  \
    return verb(ncid, varid, {}, memory_at(values));                                                    \
  }                                                                                                     \
  int PIOc_##verb##_var1##suffix(int ncid, int varid, const PIO_Offset* index, Pointer value) {         \
    return verb(ncid, varid, {.start = index, .one_element = true}, memory_at(value));                  \
  }                                                                                                     \
  int PIOc_##verb##_vara##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                                 Pointer values) {                                                      \
    return verb(ncid, varid, {start, count}, memory_at(values));                                        \
  }                                                                                                     \
  int PIOc_##verb##_vars##suffix(int ncid, int varid, const PIO_Offset* start, const PIO_Offset* count, \
                                 const PIO_Offset* stride, Pointer values) {                            \
    return verb(ncid, varid, {start, count, stride}, memory_at(values));                                \
  }
#define DEFINE_PUT_AND_GET(suffix, T) \
  DEFINE_SLABS(put, suffix, const T*) \
  DEFINE_SLABS(get, suffix, T*)
MILLRACE_PIO_ELEMENTS(DEFINE_PUT_AND_GET)
