// millrace copy: a real file, read in parallel and written again through the whole path.
#include <sys/stat.h>

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "launch/cli/progress.hpp"
#include "launch/tools/copy/copier.hpp"
#include "launch/tools/ranks/threaded_ranks.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

std::string listed(const std::vector<std::string>& names) {
  return proto::joined(names, ", ", proto::printable);
}

double parse_marker(const std::string& text) {
  const std::optional<double> number = proto::number_from<double>(proto::trimmed(text));
  if (!number) {
    proto::fail(ErrorCode::invalid, "'", text, "' is not a number");
  }
  return *number;
}

void summarise(const CopyPlan& plan, double seconds) {
  const std::size_t variables = plan.schema.variables().size();
  std::size_t decomposed = 0;
  for (std::size_t variable = 0; variable < variables; ++variable) {
    decomposed += plan.is_whole(variable) || plan.bypasses_ranks(variable) ? 0 : 1;
  }
  const std::uint64_t bytes = total_bytes(plan.schema);
  std::cout << "Copied " << proto::printable(plan.request.input.string()) << " to "
            << proto::printable(plan.request.output.string()) << " (" << proto::name_of(plan.output.format())
            << ")\n  variables  " << variables << ", of which " << decomposed << " decomposed over "
            << plan.choice.clients << " ranks\n  values     " << proto::format_size(bytes) << " in "
            << std::fixed << std::setprecision(2) << seconds << " s, " << std::setprecision(1)
            << static_cast<double>(bytes) / 1e6 / seconds << " MB/s\n  file size  "
            << proto::format_size(fs::file_size(plan.request.output)) << ", from "
            << proto::format_size(fs::file_size(plan.request.input)) << '\n';
  if (const std::optional<RegriddedSchema>& regridded = plan.regridded) {
    std::cout << "  regridded  " << regridded->layouts.size() << ", from "
              << proto::describe(regridded->grids.source) << " (" << listed(regridded->source_dimensions)
              << ") to " << proto::describe(regridded->grids.destination) << " cells\n";
    if (!regridded->replaced.empty()) {
      std::cout << "  replaced   " << listed(regridded->replaced) << ", which described the source grid\n";
    }
    if (!regridded->passed_over.empty()) {
      std::cerr
          << "millrace: these are on another grid than the weights' source, and are copied as they are: "
          << listed(regridded->passed_over) << '\n';
    }
  }
}

// As with cp, a new copy gives its group and others nothing that the original denies them.
void narrow_umask_to(const std::filesystem::path& original) {
  if (struct stat status{}; ::stat(original.c_str(), &status) == 0) {
    ::umask(::umask(0777) | (~status.st_mode & 0077));
  }
}

int copy(const CopyRequest& request, const Configuration& configuration) {
  narrow_umask_to(request.input);
  const PartialFileRemover remover(request.output);
  Service service(configuration);
  const CopyPlan plan = plan_copy(request, service);

  const ConnectOptions job = service.job("copy", plan.choice.clients);
  ThreadedRanks threaded_ranks(plan.choice.clients);
  ProgressBar bar("copy", total_bytes(plan.schema));
  const auto began = std::chrono::steady_clock::now();
  threaded_ranks.run(
      [&](std::uint32_t rank) {
        ConnectOptions options = job;
        options.rank = static_cast<int>(rank);
        Connection io = connect(options);
        copy_on_rank(plan, io, remover, threaded_ranks.progress());
      },
      [&] {
        service.check();
        bar.show(threaded_ranks.progress());
      });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  bar.finish();
  service.finish();

  summarise(plan, taken.count());
  for (const std::string& what : plan.left_out) {
    std::cerr << "millrace: the copy lacks " << server::printable(what) << '\n';
  }
  return plan.left_out.empty() ? 0 : 1;
}

CommandFiles files_of_copy(const CopyRequest& request) {
  CommandFiles files{.inputs = decomposition_files(request.decomposition),
                     .outputs = {{.role = "the copy", .path = request.output, .through_server = true}}};
  files.inputs.push_back({.role = "the input", .path = request.input});
  files.inputs.push_back({.role = "the weight file", .path = request.weights});
  return files;
}

}  // namespace

Command copy_command() {
  const auto request = std::make_shared<CopyRequest>();
  CopyRequest& r = *request;
  std::vector<Option> options{
      required(value_option("IN", "", "A netCDF or HDF5 file", r.input, parse_path)),
      required(value_option("OUT", "", "The copy, in the same format unless another is given", r.output,
                            parse_path)),
      clients_option(r.decomposition),
      decomp_option(r.decomposition),
      value_option("--regrid", "WEIGHTS", "Regrid with this weight file of ESMF, TempestRemap, SCRIP or CDO",
                   r.weights, parse_path),
      value_option("--min-area", "FRACTION", "A regridded cell with less of its area valid is missing (0)",
                   r.min_area, parse_fraction),
      value_option("--missing-value", "NUMBER",
                   "Regridding takes this value for missing, though no attribute says so", r.missing_value,
                   parse_marker)};
  std::ranges::move(encoding_options(r.encoding), std::back_inserter(options));
  return {.name = "copy",
          .help = "Read a file in parallel and write it again, in any format",
          .scopes = scope::with_own_ranks,
          .options = std::move(options),
          .files = [request] { return files_of_copy(*request); },
          .execute =
              [request](const Invocation& invocation) { return copy(*request, invocation.configuration); }};
}

}  // namespace millrace::launch
