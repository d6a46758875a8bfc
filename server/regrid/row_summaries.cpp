#include "server/regrid/row_summaries.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "proto/wire/calls.hpp"
#include "server/regrid/hand_over.hpp"

namespace millrace::server {
namespace {

// Some files hold weights that were once floats.
bool adds_up_to(double sum, double expected, double unit = 1) {
  return std::abs(sum - expected) <= 1e-5 * unit;
}

// No difference between two measures of a cell's area explains a sum beyond these. A grid that repeats
// columns at its seam gives sums of 2.
constexpr double least_scale = 0.1;
constexpr double most_scale = 2.5;

std::vector<double> sum_rows(const AggregatorGroup& group, const WeightFile& file,
                             std::vector<RowSummary>& rows, std::uint64_t& digest) {
  std::vector<double> sums(rows.size());
  const std::uint64_t part = file.rows_per_part();
  file.for_each_part_of_links([&](const std::vector<Link>& links) {
    std::vector<std::vector<Link>> sorted(group.size());
    for (const Link& link : links) {
      if (link.weight != 0) {
        sorted[link.row / part].push_back(link);
      }
    }
    const std::uint64_t first = group.rank() * part;
    for (const std::vector<Link>& from_one : hand_over(group, sorted)) {
      for (const Link& link : from_one) {
        ++rows[link.row - first].terms;
        sums[link.row - first] += link.weight;
        digest += proto::hash_of(
            {link.row, link.column, std::bit_cast<std::uint32_t>(static_cast<float>(link.weight))});
      }
    }
  });
  return sums;
}

}  // namespace

RowSummaries summarise_rows(const AggregatorGroup& group, const WeightFile& file, bool with_areas) {
  std::vector<RowSummary> rows;
  group.together([&] { rows.resize(file.rows_per_part()); });
  std::uint64_t digest = 0;
  const std::vector<double> sums = sum_rows(group, file, rows, digest);
  group.sum({&digest, 1});
  const std::string normalization = file.normalization();
  const std::vector<double> fractions = file.destination_fractions();
  const std::vector<double> areas =
      with_areas || normalization == "none" ? file.destination_areas() : std::vector<double>();
  // Of rows that do not add up to 1, of those far from any mean, and of all that have weights.
  std::array<std::uint64_t, 3> counts{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    RowSummary& row = rows[i];
    const double sum = sums[i];
    const bool has_fraction = i < fractions.size() && fractions[i] > 0 && std::isfinite(fractions[i]);
    const double fraction = has_fraction ? fractions[i] : 1;
    const double area = i < areas.size() ? areas[i] : 0;
    row.row = static_cast<std::uint32_t>(group.rank() * rows.size() + i);
    counts[2] += row.terms > 0 ? 1 : 0;
    row.covered = std::min(fraction, 1.0);
    const bool lost_sources = sum < 1 && (fractions.empty() || file.interpolates());
    if (row.terms == 0 || adds_up_to(sum, 1)) {
      row.area = area * row.covered;
    } else if (normalization == "none" && area > 0 && adds_up_to(sum, area * fraction, area)) {
      row.area = 1;
    } else if (adds_up_to(sum, fraction) || lost_sources) {
      row.area = area;
      ++counts[0];
      counts[1] += sum > most_scale ? 1 : 0;
    } else {
      row.divisor = normalization == "fracarea" ? 1 : row.covered;
      row.area = area * row.covered / row.divisor;
      ++counts[0];
      counts[1] += sum > most_scale || sum < least_scale * row.divisor ? 1 : 0;
    }
  }
  group.sum(counts);
  const bool gathers = 10 * counts[1] > counts[0] && 50 * counts[1] > counts[2];
  for (std::size_t i = 0; gathers && i < rows.size(); ++i) {
    rows[i].divisor = 1;
    rows[i].area = i < areas.size() ? areas[i] : 0;
  }
  return {.rows = std::move(rows), .gathers = gathers, .digest = digest};
}

}  // namespace millrace::server
