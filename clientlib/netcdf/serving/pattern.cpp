#include "clientlib/netcdf/serving/pattern.hpp"

namespace millrace::netcdf {
namespace {

// The finaliser of SplitMix64.
std::uint64_t scrambled(std::uint64_t number) {
  number = (number ^ (number >> 30U)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27U)) * 0x94d049bb133111eb;
  return number ^ (number >> 31U);
}

std::uint64_t joined(std::uint64_t hash, std::uint64_t number) {
  return scrambled(hash + number + 0x9e3779b97f4a7c15);
}

// The sum of a pseudo-random weight of each cell. Parts tile a box if their weights add up to the box's.
std::uint64_t weight_of_cells(const Part& part) {
  std::uint64_t weight = 1;
  for (std::size_t d = 0; d < part.start.size(); ++d) {
    const std::uint64_t axis = (d + 1) << 56U;
    weight *= scrambled(axis + part.start[d] + part.count[d]) - scrambled(axis + part.start[d]);
  }
  return weight;
}

// The tallies of a variable: these, and then two for each dimension. A smallest number is kept inverted.
enum Lane : std::uint8_t {
  first_rank_and_ranks,
  strides_and_elements,
  most_parts_and_cells,
  largest_hash_and_factors,
  smallest_hash,
  lanes
};

}  // namespace

// Each part has a factor, from its rank, its number and its count. The starts are summed with those factors,
// so the box's own start can be taken out afterwards.
std::vector<Tally> Pattern::tallies_of(const Parts& parts, std::size_t dimensions, int rank) {
  std::vector<Tally> own(lanes + 2 * dimensions);
  if (parts.size() == 0) {
    return own;
  }
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Part part = parts[i];
    std::uint64_t form = i;
    for (std::size_t d = 0; d < dimensions; ++d) {
      form = joined(form, part.count[d]);
    }
    const std::uint64_t factor = joined(form, rank);
    hash += form;
    for (std::size_t d = 0; d < dimensions; ++d) {
      Tally& starts = own[lanes + 2 * d];
      Tally& ends = own[lanes + 2 * d + 1];
      starts = {.largest = std::max(starts.largest, ~part.start[d]),
                .sum = starts.sum + factor * part.start[d]};
      ends.largest = std::max(ends.largest, part.end(d));
      hash = joined(hash, part.start[d] + (part.end(d) << 32U));
    }
    own[largest_hash_and_factors].sum += factor;
    own[most_parts_and_cells].sum += weight_of_cells(part);
  }
  own[first_rank_and_ranks] = {.largest = ~static_cast<std::uint64_t>(rank), .sum = 1};
  own[strides_and_elements] = {.largest = parts.has_strides() ? 1U : 0U, .sum = parts.elements()};
  own[most_parts_and_cells].largest = parts.size();
  own[largest_hash_and_factors].largest = hash;
  own[smallest_hash].largest = ~hash;
  return own;
}

Pattern::Pattern(std::span<const Tally>& tallies, std::size_t dimensions) {
  const std::span all = tallies.first(lanes + 2 * dimensions);
  tallies = tallies.subspan(all.size());
  ranks = all[first_rank_and_ranks].sum;
  if (ranks == 0) {
    return;
  }
  first_rank = static_cast<int>(~all[first_rank_and_ranks].largest);
  has_strides = all[strides_and_elements].largest != 0;
  is_one_part = all[most_parts_and_cells].largest == 1;
  are_replicas = ranks > 1 && all[largest_hash_and_factors].largest == ~all[smallest_hash].largest;
  const std::uint64_t copies = are_replicas ? ranks : 1;
  elements = all[strides_and_elements].sum / copies;
  const std::uint64_t factors = all[largest_hash_and_factors].sum;
  key = factors;
  for (std::size_t d = 0; d < dimensions; ++d) {
    start.push_back(~all[lanes + 2 * d].largest);
    count.push_back(all[lanes + 2 * d + 1].largest - start[d]);
    key = joined(joined(key, count[d]), all[lanes + 2 * d].sum - factors * start[d]);
  }
  is_tiling = !has_strides && elements == box().elements() &&
              all[most_parts_and_cells].sum == copies * weight_of_cells(box());
}

}  // namespace millrace::netcdf
