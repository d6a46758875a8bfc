// millrace copy: a real file, read in parallel and written again through the whole path.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <set>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/regridding.hpp"
#include "launch/cli/progress.hpp"
#include "launch/tools/ranks/output_schema.hpp"
#include "launch/tools/ranks/partial_file_remover.hpp"
#include "launch/tools/ranks/regridded_schema.hpp"
#include "launch/tools/ranks/threaded_ranks.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "server/storage/standalone.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;

// Of a variable that is not decomposed, this many elements, or one chunk, are in memory at a time.
constexpr std::uint64_t elements_per_piece = 1U << 19;

// Copying record by record decompresses and compresses a chunk once for each record in it. With more records
// in a chunk than this, it is faster for one rank to copy chunk by chunk.
constexpr std::uint64_t most_records_per_chunk = 4;

// A rank holds its part of one record, or of a whole variable without records. If the parts would be larger
// than this, rank 0 copies the variable in pieces.
constexpr std::uint64_t most_bytes_per_rank = 32U << 20;

// One call has the aggregators regrid this much, so that other jobs get their turn and progress is seen.
constexpr std::uint64_t most_bytes_per_regridding = 256U << 20;
constexpr std::size_t most_records_per_regridding = 4096;

struct CopyRequest {
  fs::path input;
  fs::path output;
  DecompositionRequest decomposition;
  Encoding encoding;
  fs::path weights;
  std::optional<double> min_area;
};

struct CopyPlan {
  const CopyRequest& request;
  const Service& service;
  proto::Schema schema{Format::cdf5};  // the variables to copy, as the original has them
  proto::Schema output{Format::cdf5};
  std::optional<RegriddedSchema> regridded;
  std::vector<std::string> left_out;  // the variables that cannot be copied, each with the reason
  Choice choice;
  Assignment assignment;
  std::vector<proto::Shape> deep_chunks;  // for each variable; empty unless it is copied by chunks

  // Whether rank 0 copies the variable alone. A map from a decomposition file is always used, because its
  // holes must appear in the copy.
  bool is_whole(std::size_t variable) const {
    const Pattern pattern = assignment.distributions[assignment.of_array[variable]].pattern;
    const bool large =
        variable_bytes(schema, variable) / std::max<std::uint64_t>(1, record_count(schema, variable)) >
        most_bytes_per_rank * choice.clients;
    return pattern == Pattern::whole ||
           (pattern != Pattern::map && !source_axes(variable) && (large || !deep_chunks[variable].empty()));
  }

  // Whether the aggregators regrid the variable from file to file. Otherwise the ranks read it and write it,
  // which also serves integers, other orders of dimensions, chunks of many levels, and a decomposition that
  // was asked for.
  bool bypasses_ranks(std::size_t variable) const {
    const proto::Variable& stored = schema.variables()[variable];
    const std::optional<proto::Range> axes = source_axes(variable);
    if (!axes || axes->end != schema.record_shape(variable_id(variable)).size()) {
      return false;
    }
    const std::span chunks(stored.encoding.chunks);
    const bool deep =
        stored.encoding.compression.codec != Codec::none && !chunks.empty() &&
        proto::element_count(chunks.first(chunks.size() - axes->size())) > most_records_per_chunk;
    return (stored.type == Type::float32 || stored.type == Type::float64) && !deep &&
           request.decomposition.sources.empty();
  }

  // Empty unless the variable is regridded.
  std::optional<proto::Range> source_axes(std::size_t variable) const {
    const std::string& name = schema.variables()[variable].name;
    return regridded && regridded->axes.contains(name) ? std::optional(regridded->axes.at(name))
                                                       : std::nullopt;
  }
};

// One rank's part of the copy.
class Copier {
 public:
  // The weights are loaded first, so that a fault in them leaves no output.
  Copier(const CopyPlan& plan, Connection& io, std::atomic<std::uint64_t>& progress)
      : plan_(plan),
        progress_(progress),
        io_(io),
        regridding_(load_weights()),
        input_(io_.open(plan.request.input, plan.service.open_options())),
        output_(io_.create(plan.request.output, plan.service.create_options(plan.output.format()))),
        targets_(define(output_, plan.output)) {
    targets_.erase(targets_.begin(), targets_.end() - std::ssize(plan.schema.variables()));
  }

  void run(const PartialFileRemover& remover) {
    output_.check();
    remover.claim();
    register_decompositions();
    if (regridding_) {
      regridding_->write_coordinates(output_);
    }
    std::uint64_t records = 0;
    for (std::size_t variable = 0; variable < targets_.size(); ++variable) {
      if (plan_.is_whole(variable)) {
        copy_whole(variable);
      } else if (!plan_.schema.has_records(variable_id(variable))) {
        copy_decomposed(variable, std::nullopt);
      } else {
        records = std::max(records, record_count(plan_.schema, variable));
      }
    }
    for (std::uint64_t record = 0; record < records; ++record) {
      copy_record(record);
    }
    regrid_queued();
    input_.close();
    output_.close();
    remover.disclaim();
    io_.finish();
  }

 private:
  std::optional<detail::Regridding> load_weights() {
    if (!plan_.regridded) {
      return std::nullopt;
    }
    const proto::WeightGrids& grids = plan_.regridded->grids;
    const proto::Slab all{.start = proto::Shape(grids.destination.size()), .count = grids.destination};
    try {
      return detail::Regridding(detail::Internal::state_of(io_), plan_.request.weights, grids, all,
                                plan_.request.min_area.value_or(0));
    } catch (const Error&) {
      io_.finish();  // so that the server does not take this job for crashed
      throw;
    }
  }

  // The decomposition that the variable is written with.
  const Decomposition& for_writing(std::size_t variable) {
    const std::size_t number = plan_.assignment.of_array[variable];
    const std::optional<proto::Range> axes = plan_.source_axes(variable);
    if (!axes) {
      return *decompositions_[number];
    }
    const std::pair key(number, axes->begin);
    if (!regridded_.contains(key)) {
      regridded_.emplace(key, regridding_->decomposition(*decompositions_[number], *axes));
    }
    return regridded_.at(key);
  }

  void register_decompositions() {
    decompositions_.resize(plan_.assignment.distributions.size());
    for (std::size_t variable = 0; variable < targets_.size(); ++variable) {
      const std::size_t number = plan_.assignment.of_array[variable];
      if (std::optional<Decomposition>& decomposition = decompositions_[number];
          !decomposition && !plan_.is_whole(variable) && !plan_.bypasses_ranks(variable)) {
        const RankPart part(plan_.assignment.distributions[number], static_cast<std::uint32_t>(io_.rank()),
                            plan_.choice.clients);
        decomposition = part.register_with(io_, plan_.service.decomposition_options());
      }
    }
  }

  void copy_record(std::uint64_t record) {
    for (std::size_t variable = 0; variable < targets_.size(); ++variable) {
      const bool has_it =
          plan_.schema.has_records(variable_id(variable)) && record < record_count(plan_.schema, variable);
      if (has_it && !plan_.is_whole(variable)) {
        copy_decomposed(variable, static_cast<std::int64_t>(record));
      }
    }
  }

  void regrid_queued() {
    if (!queued_.empty()) {
      regridding_->regrid_stored(input_, output_, std::exchange(queued_, {}));
      progress_ += io_.rank() == 0 ? queued_bytes_ : 0;
      queued_bytes_ = 0;
    }
  }

  void queue_regridding(std::size_t variable, std::optional<std::uint64_t> record) {
    const Variable source = input_.variable(plan_.schema.variables()[variable].name);
    queued_.push_back({.from = proto::VariableId{source.id()},
                       .to = proto::VariableId{targets_[variable].id()},
                       .record = record});
    queued_bytes_ += variable_bytes(plan_.schema, variable) / record_count(plan_.schema, variable);
    if (queued_bytes_ >= most_bytes_per_regridding || queued_.size() == most_records_per_regridding) {
      regrid_queued();
    }
  }

  void copy_decomposed(std::size_t variable, std::optional<std::int64_t> record) {
    if (plan_.bypasses_ranks(variable)) {
      queue_regridding(variable, record);
      return;
    }
    const proto::Variable& wanted = plan_.schema.variables()[variable];
    const Decomposition& decomposition = *decompositions_[plan_.assignment.of_array[variable]];
    const Output room = room_for(wanted.type, decomposition.local_size());
    input_.variable(wanted.name).read(decomposition, room, record);
    targets_[variable].write(for_writing(variable), {room.type, room.data, room.count}, record);
    if (io_.rank() == 0) {
      progress_ += variable_bytes(plan_.schema, variable) / record_count(plan_.schema, variable);
    }
  }

  void copy_whole(std::size_t variable) {
    const proto::Shape shape = plan_.schema.shape(variable_id(variable));
    const proto::Shape& chunks = plan_.output[proto::VariableId{targets_[variable].id()}].encoding.chunks;
    const proto::Shape& deep = plan_.deep_chunks[variable].empty() ? chunks : plan_.deep_chunks[variable];
    const proto::Shape unit = deep.empty() ? proto::Shape(shape.size(), 1) : deep;
    proto::Shape grid(shape.size());
    std::ranges::transform(shape, unit, grid.begin(), proto::divide_up);
    const std::uint64_t units = io_.rank() == 0 ? proto::element_count(grid) : 0;
    const std::uint64_t step = std::max<std::uint64_t>(1, elements_per_piece / proto::element_count(unit));
    for (std::uint64_t first = 0; first < units; first += step) {
      for (proto::Slab& slab : proto::slabs_of_range(grid, first, std::min(step, units - first))) {
        for (std::size_t d = 0; d < shape.size(); ++d) {
          slab.start[d] *= unit[d];
          slab.count[d] = std::min(slab.count[d] * unit[d], shape[d] - slab.start[d]);
        }
        copy_slab(variable, {.start = slab.start, .count = slab.count});
      }
    }
  }

  void copy_slab(std::size_t variable, const Slab& slab) {
    const Variable source = input_.variable(plan_.schema.variables()[variable].name);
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
  Connection& io_;
  std::optional<detail::Regridding> regridding_;
  File input_;
  File output_;
  std::vector<Variable> targets_;  // one for each variable of the plan's `schema`
  std::vector<std::optional<Decomposition>> decompositions_;
  std::map<std::pair<std::size_t, std::uint64_t>, Decomposition>
      regridded_;  // by decomposition and first axis
  std::vector<proto::RegridStored::Record> queued_;
  std::uint64_t queued_bytes_ = 0;
  std::vector<std::byte> buffer_;
};

// The original's chunks, where they hold many records and either file compresses them.
std::vector<proto::Shape> deep_chunks_of(const proto::Schema& original, const Encoding& encoding) {
  const bool compressing = encoding.compression.value_or(Compression{}).codec != Codec::none;
  std::vector<proto::Shape> result;
  for (std::size_t variable = 0; variable < original.variables().size(); ++variable) {
    const proto::Encoding& stored = original.variables()[variable].encoding;
    const proto::Shape& chunks = stored.chunks;
    const bool compressed = compressing || stored.compression.codec != Codec::none;
    const bool deep = !chunks.empty() &&
                      std::min(chunks.front(), record_count(original, variable)) > most_records_per_chunk;
    result.push_back(compressed && deep ? chunks : proto::Shape{});
  }
  return result;
}

CopyPlan make_plan(const CopyRequest& request, Service& service) {
  for (const fs::path& read : {request.input, request.weights}) {
    if (std::error_code ignored; fs::equivalent(read, request.output, ignored)) {
      proto::fail(
          ErrorCode::invalid, "'", read.string(),
          read == request.input ? "' cannot be copied onto itself" : "' would be replaced by the copy");
    }
  }
  if (request.min_area && request.weights.empty()) {
    proto::fail(ErrorCode::invalid, "--min-area needs --regrid");
  }
  CopyPlan plan{.request = request, .service = service};
  plan.choice = choose(request.decomposition, service);
  plan.schema = read_schema(request.input, service, plan.left_out);
  try {
    std::uint64_t least_cells = least_worth_decomposing;
    plan.output = plan.schema;
    if (!request.weights.empty()) {
      plan.regridded = regrid_schema(plan.schema, request.weights, service, plan.left_out);
      plan.schema = plan.regridded->input;
      plan.output = plan.regridded->output;
      least_cells = std::min(least_cells, proto::element_count(plan.regridded->grids.source));
    }
    plan.deep_chunks = deep_chunks_of(plan.schema, request.encoding);
    apply_encoding(plan.output, request.encoding);
    plan.assignment = assign(plan.choice, arrays_of(plan.schema), least_cells);
  } catch (const Error& error) {
    throw proto::within(proto::concat("cannot copy '", request.input.string(), "'"), error);
  }
  return plan;
}

void warn_of_holes(const Assignment& assignment) {
  std::set<const Map*> seen;
  for (const Distribution& distribution : assignment.distributions) {
    if (distribution.map && !seen.contains(distribution.map.get())) {
      seen.insert(distribution.map.get());
      if (const MapStatistics statistics = statistics_of(*distribution.map); statistics.holes > 0) {
        std::cerr << "millrace: '" << distribution.map->name << "' gives " << statistics.holes << " of "
                  << statistics.cells
                  << " cells to no rank; the copy has fill values there, whatever the original has\n";
      }
    }
  }
}

void summarise(const CopyPlan& plan, double seconds) {
  const std::size_t variables = plan.schema.variables().size();
  std::size_t decomposed = 0;
  for (std::size_t variable = 0; variable < variables; ++variable) {
    decomposed += plan.is_whole(variable) ? 0 : 1;
  }
  const std::uint64_t bytes = total_bytes(plan.schema);
  std::cout << "Copied " << plan.request.input.string() << " to " << plan.request.output.string() << " ("
            << proto::name_of(plan.output.format()) << ")\n  variables  " << variables << ", of which "
            << decomposed << " decomposed over " << plan.choice.clients << " ranks\n  values     "
            << proto::format_size(bytes) << " in " << std::fixed << std::setprecision(2) << seconds << " s, "
            << std::setprecision(1) << static_cast<double>(bytes) / 1e6 / seconds << " MB/s\n  file size  "
            << proto::format_size(fs::file_size(plan.request.output)) << ", from "
            << proto::format_size(fs::file_size(plan.request.input)) << '\n';
  if (const std::optional<RegriddedSchema>& regridded = plan.regridded) {
    std::cout << "  regridded  " << regridded->axes.size() << ", from "
              << proto::describe(regridded->grids.source) << " to "
              << proto::describe(regridded->grids.destination) << " cells\n";
  }
}

int copy(const CopyRequest& request, const Configuration& configuration) {
  const PartialFileRemover remover(request.output);
  Service service(configuration);
  const CopyPlan plan = make_plan(request, service);
  warn_of_holes(plan.assignment);
  for (const std::string& what : server::summarise_file(request.input).omissions) {
    std::cerr << "millrace: the copy will lack " << server::printable(what) << '\n';
  }

  const ConnectOptions job = service.job("copy", plan.choice.clients);
  ThreadedRanks threaded_ranks(plan.choice.clients);
  ProgressBar bar("copy", total_bytes(plan.schema));
  const auto began = std::chrono::steady_clock::now();
  threaded_ranks.run(
      [&](std::uint32_t rank) {
        ConnectOptions options = job;
        options.rank = static_cast<int>(rank);
        Connection io = connect(options);
        Copier(plan, io, threaded_ranks.progress()).run(remover);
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
    std::cerr << "millrace: the copy lacks " << what << '\n';
  }
  return plan.left_out.empty() ? 0 : 1;
}

}  // namespace

Command copy_command() {
  using Text = const std::string&;
  const auto request = std::make_shared<CopyRequest>();
  CopyRequest& r = *request;
  std::vector<Option> options{{.name = "IN",
                               .value = "",
                               .help = "A netCDF or HDF5 file",
                               .take = [&r](Text text) { r.input = parse_path(text); },
                               .required = true},
                              {.name = "OUT",
                               .value = "",
                               .help = "The copy, in the same format unless another is given",
                               .take = [&r](Text text) { r.output = parse_path(text); },
                               .required = true},
                              clients_option(r.decomposition),
                              decomp_option(r.decomposition),
                              {.name = "--regrid",
                               .value = "WEIGHTS",
                               .help = "Regrid with this weight file of ESMF, TempestRemap, SCRIP or CDO",
                               .take = [&r](Text text) { r.weights = parse_path(text); }},
                              {.name = "--min-area",
                               .value = "FRACTION",
                               .help = "A regridded cell with less of its area valid is missing (0)",
                               .take = [&r](Text text) { r.min_area = parse_fraction(text); }}};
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
