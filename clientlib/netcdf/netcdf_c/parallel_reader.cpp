#include "clientlib/netcdf/netcdf_c/parallel_reader.hpp"

#include <sys/stat.h>

#include <array>
#include <utility>

#include "clientlib/guard/background.hpp"

namespace millrace::netcdf {
namespace {

std::uint64_t inode_at(const std::filesystem::path& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

std::string path_in_file(RealGroup group, const std::string& name) {
  std::size_t length = 0;
  group.must(&NC_Dispatch::inq_grpname_full, &length, nullptr);
  std::string path(length, '\0');
  group.must(&NC_Dispatch::inq_grpname_full, &length, path.data());
  return length > 1 ? path.substr(1) + "/" + name : name;
}

bool lies_within(const Part& part, const Extents& shape) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (std::cmp_greater_equal(part.start[d], shape[d]) || std::cmp_greater(part.count[d], shape[d]) ||
        std::cmp_greater(part.end(d), shape[d])) {
      return false;
    }
  }
  return true;
}

}  // namespace

ParallelReader::ParallelReader(const RealLibrary& library, Job& job, std::filesystem::path path)
    : library_(library),
      job_(job),
      path_(std::move(path)),
      inode_(job.is_first_rank() ? inode_at(path_) : 0) {}

// The path may lead to another file by now.
bool ParallelReader::open_on_server() try {
  const bool had_tried = std::exchange(has_tried_to_open_, true);
  if (!had_tried && !job_.any(job_.is_first_rank() && inode_at(path_) != inode_)) {
    file_ = job_.open(path_, Mode::read);
  }
  return file_.has_value();
} catch (const Error&) {
  return false;
}

// A read through the server would wait behind the job's pending output.
std::optional<int> ParallelReader::get(RealGroup group, int varid, const std::size_t* start,
                                       const std::size_t* count, const std::ptrdiff_t* stride, void* values,
                                       nc_type type) {
  Mirror::MirroredVariable variable{.handle = {nullptr, 0},
                                    .definition = variable_of(group, varid, Format::netcdf4)};
  const VariableDefinition& definition = variable.definition;
  const std::size_t rank = definition.dimensions.size();
  type = type == NC_NAT ? definition.type : type;
  const auto is_number = [](nc_type each) { return each != NC_CHAR && each < NC_STRING; };
  const bool is_plain =
      rank > 0 && is_number(type) && is_number(definition.type) && is_stored_plainly(definition) &&
      (stride == nullptr || std::all_of(stride, stride + rank, [](auto each) { return each == 1; }));
  if (job_.any(!is_plain || detail::Background::is_pending()) || !open_on_server()) {
    return std::nullopt;
  }
  const std::string name = path_in_file(group, definition.name);
  if (!file_->has_variable(name)) {
    return std::nullopt;
  }
  variable.handle = file_->variable(name);
  const Part part{.start = {start, rank}, .count = {count, rank}};
  if (job_.any(!lies_within(part, variable.handle.shape()))) {
    return std::nullopt;
  }
  const auto stored = static_cast<Type>(definition.type);
  std::vector<std::byte> unconverted(type == definition.type ? 0 : part.elements() * size_of(stored));
  Request request{.variable = &variable, .values = unconverted.empty() ? values : unconverted.data()};
  request.parts.add(part);
  get_together(job_, {&request, 1});
  int out_of_range = 0;
  if (!unconverted.empty()) {
    check(library_.convert(unconverted.data(), values, definition.type, type, part.elements(), &out_of_range,
                           nullptr, file_->format() == Format::netcdf4_classic ? 1 : 0,
                           definition.quantize_mode, definition.digits));
  }
  return out_of_range == 0 ? NC_NOERR : NC_ERANGE;
}

// Closing would wait behind the job's output.
void ParallelReader::close() {
  if (file_) {
    file_->abandon();
    file_.reset();
  }
}

}  // namespace millrace::netcdf
