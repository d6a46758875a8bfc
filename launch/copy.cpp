// millrace copy: a real file, read in parallel and written again through the whole path.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <set>

#include "launch/blueprint.hpp"
#include "launch/crew.hpp"
#include "launch/leftovers.hpp"
#include "launch/progress.hpp"
#include "proto/errors.hpp"
#include "proto/spelling.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

// Of a variable that is not decomposed, this many elements are in memory at a time.
constexpr std::uint64_t elements_per_piece = 1U << 19;

struct CopyRequest {
  fs::path input;
  fs::path output;
  DecompositionRequest decomposition;
  Encoding encoding;
};

struct CopyPlan {
  const CopyRequest& request;
  const Service& service;
  Blueprint blueprint;
  Choice choice;
  Assignment assignment;

  bool is_whole(std::size_t variable) const {
    return assignment.spreads[assignment.of_array[variable]].pattern == Pattern::whole;
  }
};

// One rank's part of the copy.
class Copier {
 public:
  Copier(const CopyPlan& plan, const ConnectOptions& options, std::atomic<std::uint64_t>& progress)
      : plan_(plan),
        progress_(progress),
        io_(connect(options)),
        input_(io_.open(plan.request.input, plan.service.open_options())),
        output_(io_.create(plan.request.output, plan.service.create_options(plan.blueprint.format))),
        targets_(define(output_, plan.blueprint)) {}

  void run() {
    output_.check();
    register_decompositions();
    std::uint64_t records = 0;
    for (std::size_t variable = 0; variable < targets_.size(); ++variable) {
      const Blueprint::Variable& wanted = plan_.blueprint.variables[variable];
      if (plan_.is_whole(variable)) {
        copy_whole(variable);
      } else if (!plan_.blueprint.has_records(wanted)) {
        copy_decomposed(variable, std::nullopt);
      } else {
        records = std::max(records, plan_.blueprint.records(wanted));
      }
    }
    for (std::uint64_t record = 0; record < records; ++record) {
      copy_record(record);
    }
    input_.close();
    output_.close();
    io_.finish();
  }

 private:
  void register_decompositions() {
    for (const Spread& spread : plan_.assignment.spreads) {
      std::optional<Decomposition>& decomposition = decompositions_.emplace_back();
      if (spread.pattern != Pattern::whole) {
        const Portion portion(spread, static_cast<std::uint32_t>(io_.rank()), plan_.choice.clients);
        decomposition = portion.register_with(io_, plan_.service.decomposition_options());
      }
    }
  }

  void copy_record(std::uint64_t record) {
    for (std::size_t variable = 0; variable < targets_.size(); ++variable) {
      const Blueprint::Variable& wanted = plan_.blueprint.variables[variable];
      const bool has_it = plan_.blueprint.has_records(wanted) && record < plan_.blueprint.records(wanted);
      if (has_it && !plan_.is_whole(variable)) {
        copy_decomposed(variable, static_cast<std::int64_t>(record));
      }
    }
  }

  void copy_decomposed(std::size_t variable, std::optional<std::int64_t> record) {
    const Blueprint::Variable& wanted = plan_.blueprint.variables[variable];
    const Decomposition& decomposition = *decompositions_[plan_.assignment.of_array[variable]];
    const Output room = room_for(wanted.type, decomposition.local_size());
    input_.variable(wanted.name).read(decomposition, room, record);
    targets_[variable].write(decomposition, {room.type, room.data, room.count}, record);
    if (io_.rank() == 0) {
      progress_ += plan_.blueprint.bytes(wanted) / plan_.blueprint.records(wanted);
    }
  }

  void copy_whole(std::size_t variable) {
    const proto::Shape shape = plan_.blueprint.shape(plan_.blueprint.variables[variable]);
    const std::uint64_t elements = io_.rank() == 0 ? proto::element_count(shape) : 0;
    for (std::uint64_t first = 0; first < elements; first += elements_per_piece) {
      const std::uint64_t count = std::min(elements_per_piece, elements - first);
      for (const proto::Slab& slab : proto::slabs_of_range(shape, first, count)) {
        copy_slab(variable, {.start = slab.start, .count = slab.count});
      }
    }
  }

  void copy_slab(std::size_t variable, const Slab& slab) {
    const Variable source = input_.variable(plan_.blueprint.variables[variable].name);
    if (source.type() == Type::string) {
      targets_[variable].put(source.get_strings(slab), slab);
      return;
    }
    const Output room = room_for(source.type(), source.count(slab));
    source.get(room, slab);
    targets_[variable].put({room.type, room.data, room.count}, slab);
    progress_ += room.count * size_of(room.type);
  }

  Output room_for(Type type, std::size_t count) {
    buffer_.resize(std::max(buffer_.size(), count * size_of(type)));
    return {type, buffer_.data(), count};
  }

  const CopyPlan& plan_;
  std::atomic<std::uint64_t>& progress_;
  Connection io_;
  File input_;
  File output_;
  std::vector<Variable> targets_;
  std::vector<std::optional<Decomposition>> decompositions_;
  std::vector<std::byte> buffer_;
};

CopyPlan make_plan(const CopyRequest& request, Service& service) {
  if (std::error_code ignored; fs::equivalent(request.input, request.output, ignored)) {
    proto::fail(ErrorCode::invalid, "'", request.input.string(), "' cannot be copied onto itself");
  }
  CopyPlan plan{request, service};
  plan.choice = choose(request.decomposition, service);
  plan.blueprint = read_blueprint(request.input, service);
  try {
    apply_encoding(plan.blueprint, request.encoding);
    plan.assignment = assign(plan.choice, plan.blueprint.arrays(), least_worth_decomposing);
  } catch (const Error& error) {
    throw proto::within(proto::concat("cannot copy '", request.input.string(), "'"), error);
  }
  return plan;
}

void warn_of_holes(const Assignment& assignment) {
  std::set<const Map*> seen;
  for (const Spread& spread : assignment.spreads) {
    if (spread.map && seen.insert(spread.map.get()).second) {
      if (const Census census = take_census(*spread.map); census.holes > 0) {
        std::cerr << "millrace: '" << spread.map->name << "' gives " << census.holes << " of " << census.cells
                  << " cells to no rank; the copy has fill values there, whatever the original has\n";
      }
    }
  }
}

void summarise(const CopyPlan& plan, double seconds) {
  const std::size_t variables = plan.blueprint.variables.size();
  std::size_t decomposed = 0;
  for (std::size_t variable = 0; variable < variables; ++variable) {
    decomposed += plan.is_whole(variable) ? 0 : 1;
  }
  const std::uint64_t bytes = plan.blueprint.bytes();
  std::cout << "Copied " << plan.request.input.string() << " to " << plan.request.output.string() << " ("
            << proto::name_of(plan.blueprint.format) << ")\n  variables  " << variables << ", of which "
            << decomposed << " decomposed over " << plan.choice.clients << " ranks\n  values     "
            << proto::format_size(bytes) << " in " << std::fixed << std::setprecision(2) << seconds << " s, "
            << std::setprecision(1) << static_cast<double>(bytes) / 1e6 / seconds << " MB/s\n  file size  "
            << proto::format_size(fs::file_size(plan.request.output)) << ", from "
            << proto::format_size(fs::file_size(plan.request.input)) << '\n';
}

int copy(const CopyRequest& request, const Configuration& configuration) {
  const Leftovers leftovers(request.output);
  Service service(configuration);
  const CopyPlan plan = make_plan(request, service);
  warn_of_holes(plan.assignment);

  const ConnectOptions job = service.job("copy", plan.choice.clients);
  Crew crew(plan.choice.clients);
  ProgressBar bar("copy", plan.blueprint.bytes());
  const auto began = std::chrono::steady_clock::now();
  crew.run(
      [&](std::uint32_t rank) {
        ConnectOptions options = job;
        options.rank = static_cast<int>(rank);
        Copier(plan, options, crew.progress()).run();
      },
      [&] {
        service.check();
        bar.show(crew.progress());
      });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  bar.finish();
  service.finish();

  summarise(plan, taken.count());
  for (const std::string& what : plan.blueprint.left_out) {
    std::cerr << "millrace: the copy lacks " << what << '\n';
  }
  return plan.blueprint.left_out.empty() ? 0 : 1;
}

}  // namespace

Command copy_command() {
  using Text = const std::string&;
  const auto request = std::make_shared<CopyRequest>();
  CopyRequest& r = *request;
  std::vector<Option> options{
      {"IN", "", "A netCDF or HDF5 file", [&r](Text text) { r.input = parse_path(text); }, true},
      {"OUT", "", "The copy, in the same format unless another is given",
       [&r](Text text) { r.output = parse_path(text); }, true},
      clients_option(r.decomposition),
      decomp_option(r.decomposition)};
  std::ranges::move(encoding_options(r.encoding), std::back_inserter(options));
  return {.name = "copy",
          .help = "Read a file in parallel and write it again, in any format",
          .scopes = scope::with_own_ranks,
          .options = std::move(options),
          .execute = [request](const Invocation& invocation) {
            return copy(*request, invocation.configuration);
          }};
}

}  // namespace millrace::launch
