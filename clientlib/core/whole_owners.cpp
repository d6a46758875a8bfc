#include "clientlib/core/whole_owners.hpp"

#include <algorithm>

#include "millrace/file.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/shares.hpp"

namespace millrace::client {
namespace {

constexpr std::uint64_t usual_stripe = 1U << 20;
constexpr std::uint64_t least_stripe = 64U << 10;
constexpr std::uint64_t header_bytes_per_variable = 200;

}  // namespace

WholeOwners::WholeOwners(proto::FileId file, std::uint32_t aggregators, std::uint64_t stripe_size)
    : file_(file),
      aggregators_(aggregators),
      stripe_size_(stripe_size == 0 ? usual_stripe : std::max(stripe_size, least_stripe)) {}

std::uint32_t WholeOwners::of(const proto::Schema& schema, proto::VariableId variable, std::uint64_t record) {
  while (middles_.size() < schema.variables().size()) {
    const auto added = static_cast<proto::VariableId>(middles_.size());
    std::uint64_t bytes = size_of(schema[added].type);
    for (const proto::DimensionId dimension : schema[added].dimensions) {
      bytes *= schema[dimension].unlimited ? 1 : schema[dimension].length;
    }
    std::uint64_t& before = schema.has_records(added) ? record_bytes_ : fixed_bytes_;
    middles_.push_back(before + bytes / 2);
    before += bytes;
  }
  const bool has_records = schema.has_records(variable);
  const std::uint64_t address = CreateOptions().header_reserve + header_bytes_per_variable * middles_.size() +
                                (has_records ? fixed_bytes_ + record * record_bytes_ : 0) +
                                middles_[index_of(variable)];
  // The server assigns stripes, and the records of each chunked variable, to the aggregators in turn.
  const bool chunked = has_records && is_netcdf4(schema.format());
  const std::uint64_t turn = chunked ? record + index_of(variable) + 1 : address / stripe_size_;
  return (turn + index_of(file_)) % aggregators_ % proto::owners_of_whole_records(aggregators_);
}

}  // namespace millrace::client
