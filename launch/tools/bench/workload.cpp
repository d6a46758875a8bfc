#include "launch/tools/bench/workload.hpp"

#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::launch {
namespace {

using proto::fail;

proto::Shape shape_for(const BenchRequest& request, const Choice& choice) {
  if (choice.maps.size() > 1) {
    fail(ErrorCode::invalid, "there are ", choice.maps.size(),
         " maps for one shape; choose one, as in --decomp ", choice.maps.back()->name,
         ", or give --like a file with variables for all");
  }
  return request.shape.value_or(choice.maps.empty() ? proto::Shape{25, 200, 200} : choice.maps[0]->shape);
}

proto::Schema plain_schema(const BenchRequest& request, const proto::Shape& shape) {
  std::vector<proto::Dimension> dimensions{{.name = "time", .length = request.frames, .unlimited = true}};
  proto::Variable variable{.type = request.type.value_or(Type::float64),
                           .dimensions = {proto::DimensionId{0}}};
  for (std::size_t dimension = 0; dimension < shape.size(); ++dimension) {
    dimensions.push_back({.name = proto::concat("dim", dimension), .length = shape[dimension]});
    variable.dimensions.push_back(static_cast<proto::DimensionId>(dimension + 1));
  }
  std::vector<proto::Variable> variables;
  for (std::uint32_t number = 0; number < request.variables.value_or(8); ++number) {
    variable.name = proto::concat("var", std::setw(4), std::setfill('0'), number);
    variables.push_back(variable);
  }
  return {Format::cdf5, {proto::Group{}}, std::move(dimensions), std::move(variables)};
}

proto::Schema template_schema(const BenchRequest& request, Service& service) {
  if (request.shape || request.variables || request.type) {
    fail(ErrorCode::invalid, "--like gives the variables, and so excludes --shape, --vars and --type");
  }
  std::vector<std::string> left_out;
  const proto::Schema original = read_schema(request.like, service, left_out);
  std::vector<proto::Dimension> dimensions = original.dimensions();
  for (proto::Dimension& dimension : dimensions) {
    dimension.length = dimension.unlimited ? request.frames : dimension.length;
  }
  proto::Schema schema(original.format(), original.groups(), std::move(dimensions), original.variables());
  for (const std::string& what : left_out) {
    proto::print_message("the benchmark leaves out " + what);
  }
  if (total_bytes(schema) == 0) {
    fail(ErrorCode::invalid, "'", request.like.string(), "' has no variable to write");
  }
  return schema;
}

Type parse_number_type(const std::string& text) {
  const Type type = proto::parse_type(text);
  if (type == Type::text || type == Type::string) {
    proto::fail(ErrorCode::invalid, "'", text, "' is not a type of number, such as int, float or double");
  }
  return type;
}

}  // namespace

std::vector<Option> variable_options(BenchRequest& r) {
  return {decomp_option(r.decomposition),
          value_option("--shape", "AxBxC",
                       "Of one record, slowest dimension first (25x200x200, or the decomposition file's)",
                       r.shape, parse_shape),
          value_option("--vars", "N", "Variables (8)", r.variables,
                       count_within(1, proto::limits::new_definitions)),
          value_option("--type", "TYPE", "Of the variables: a netCDF number type (double)", r.type,
                       parse_number_type),
          value_option("--like", "FILE", "Take the variables and attributes from this netCDF file", r.like,
                       parse_path)};
}

Workload make_workload(const BenchRequest& request, Service& service) {
  Workload workload{.request = request, .choice = choose(request.decomposition, service)};
  const bool plain = request.like.empty();
  workload.schema =
      plain ? plain_schema(request, shape_for(request, workload.choice)) : template_schema(request, service);
  apply_encoding(workload.schema, request.encoding);
  workload.assignment =
      assign(workload.choice, arrays_of(workload.schema), plain ? 1 : least_worth_decomposing);
  return workload;
}

}  // namespace millrace::launch
