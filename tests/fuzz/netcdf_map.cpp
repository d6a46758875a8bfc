// The netCDF forms of a decomposition. A server is too slow for fuzzing, so this file stands in for the few
// calls that the reader makes. Each line of the input is both a variable and an attribute:
//   NAME LENGTH... : VALUE...
#include <algorithm>
#include <sstream>

#include "launch/tools/maps/netcdf_forms.hpp"
#include "proto/base/errors.hpp"
#include "tests/fuzz/promises.hpp"

namespace millrace {

struct detail::FileState {
  struct Array {
    std::string name;
    Extents shape;
    std::vector<std::int64_t> values;
  };

  std::uint32_t find(std::string_view name) const {
    return std::ranges::find(arrays, name, &Array::name) - arrays.begin();
  }

  std::uint32_t id_of(std::string_view name) const {
    if (find(name) == arrays.size()) {
      proto::fail(ErrorCode::not_found, "there is no ", name);
    }
    return find(name);
  }

  std::vector<Array> arrays;
};

File::File(std::shared_ptr<detail::FileState> file) : Attributes(std::move(file), 0, false) {}
File::~File() = default;

bool File::has_variable(std::string_view name) const {
  return has_attribute(name);
}

Variable File::variable(std::string_view name) const {
  return {file_, file_->id_of(name)};
}

bool Attributes::has_attribute(std::string_view name) const {
  return file_->find(name) < file_->arrays.size();
}

Value Attributes::attribute(std::string_view name) const {
  const std::vector<std::int64_t>& values = file_->arrays[file_->id_of(name)].values;
  return name == "array_order" ? Value(std::string(values.begin(), values.end())) : Value(values);
}

std::string Variable::name() const {
  return file_->arrays[id_].name;
}

Extents Variable::shape() const {
  return file_->arrays[id_].shape;
}

std::size_t Variable::count(const Slab& slab) const {
  const Extents counts = slab.count.empty() ? shape() : slab.count;
  return proto::element_count(proto::Shape(counts.begin(), counts.end()));
}

// The reader asks only for stretches that are contiguous.
void Variable::get(Output values, const Slab& slab) const {
  const Extents lengths = shape();
  fuzz::promise(slab.start.empty() || slab.start.size() == lengths.size(),
                "a slab has its variable's dimensions");
  std::int64_t first = 0;
  for (std::size_t d = 0; d < slab.start.size(); ++d) {
    fuzz::promise(slab.start[d] >= 0 && slab.start[d] + slab.count[d] <= lengths[d],
                  "a slab lies in its variable");
    first = first * lengths[d] + slab.start[d];
  }
  std::copy_n(file_->arrays[id_].values.begin() + first, values.count,
              static_cast<std::int64_t*>(values.data));
}

void Variable::get_all(Output values, const Slab& slab) const {
  get(values, slab);
}

namespace {

std::vector<std::int64_t> numbers_in(const std::string& text) {
  std::istringstream words(text);
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; words >> number;) {
    numbers.push_back(number);
  }
  return numbers;
}

File file_from(const std::string& text) {
  const auto file = std::make_shared<detail::FileState>();
  std::istringstream lines(text);
  for (std::string name, lengths, values; std::getline(std::getline(lines >> name, lengths, ':'), values);) {
    auto& array = file->arrays.emplace_back(name, numbers_in(lengths), numbers_in(values));
    const std::uint64_t count = proto::element_count(proto::Shape(array.shape.begin(), array.shape.end()));
    if (count > 4096 || std::ranges::any_of(array.shape, [](std::int64_t length) { return length < 0; })) {
      proto::fail(ErrorCode::bad_file, "no small file has this variable");
    }
    array.values.resize(array.shape.empty() ? std::max<std::size_t>(1, array.values.size()) : count);
  }
  return File(file);
}

}  // namespace
}  // namespace millrace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace millrace;
  std::vector<launch::Map> maps;
  try {
    maps = launch::read_netcdf_maps(file_from({data, data + size}), size % 4 == 0 ? "D2" : "");
  } catch (const Error&) {
    return 0;
  }
  std::ranges::for_each(maps, fuzz::check_map);
  return 0;
}
