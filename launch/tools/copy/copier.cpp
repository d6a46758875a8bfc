#include "launch/tools/copy/copier.hpp"

#include <algorithm>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/regridding/regridding.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

// Of a variable that is not decomposed, this many elements, or one chunk, are in memory at a time.
constexpr std::uint64_t elements_per_piece = 1U << 19;

// One call has the aggregators regrid this much, so that other jobs get their turn and progress is seen.
constexpr std::uint64_t most_bytes_per_regridding = 256U << 20;
constexpr std::size_t most_records_per_regridding = 4096;

class Copier {
 public:
  // The weights are loaded first, so that a fault in them leaves no output.
  Copier(const CopyPlan& plan, Connection& io, std::atomic<std::uint64_t>& progress)
      : plan_(plan),
        progress_(progress),
        io_(io),
        regridding_(load_weights()),
        input_(io_.open(plan.request.input, plan.service.open_options())),
        output_(io_.create(plan.request.output, plan.service.create_options(plan.output.format()))) {
    detail::Internal::define_like(output_, plan.output);
    targets_ = output_.variables();
    targets_.erase(targets_.begin(), targets_.end() - std::ssize(plan.schema.variables()));
  }

  void run(const PartialFileRemover& remover) {
    output_.check();
    if (io_.rank() == 0) {
      remover.claim();
    }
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
    io_.finish();
  }

 private:
  std::optional<detail::Regridding> load_weights() {
    if (!plan_.regridded) {
      return std::nullopt;
    }
    wire::LoadWeights call = plan_.regridded->load;
    call.set_min_area(plan_.request.min_area.value_or(0));
    try {
      return detail::Regridding(detail::Internal::state_of(io_), plan_.request.weights,
                                plan_.regridded->grids, call);
    } catch (const Error&) {
      io_.finish();  // so that the server does not take this job for crashed
      throw;
    }
  }

  // The decomposition that the variable is written with.
  const Decomposition& for_writing(std::size_t variable) {
    const std::size_t number = plan_.assignment.of_array[variable];
    const std::optional<detail::SourceLayout> layout = plan_.source_layout(variable);
    if (!layout) {
      return *decompositions_[number];
    }
    const std::tuple key(number, layout->axes.begin, layout->axes.end, layout->order);
    if (!regridded_.contains(key)) {
      regridded_.emplace(key, regridding_->decomposition(*decompositions_[number], *layout));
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
    if (!queued_.records().empty()) {
      regridding_->regrid_stored(input_, output_, std::exchange(queued_, {}));
      progress_ += io_.rank() == 0 ? queued_bytes_ : 0;
      queued_bytes_ = 0;
    }
  }

  void queue_regridding(std::size_t variable, std::optional<std::uint64_t> record) {
    const Variable source = input_.variable(plan_.schema.variables()[variable].name);
    wire::RegridStored::Record& queued = *queued_.add_records();
    queued.set_from(source.id());
    queued.set_to(targets_[variable].id());
    proto::set_record(queued, record);
    queued_bytes_ += variable_bytes(plan_.schema, variable) / record_count(plan_.schema, variable);
    if (queued_bytes_ >= most_bytes_per_regridding ||
        std::cmp_equal(queued_.records_size(), most_records_per_regridding)) {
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
  // By the index in `decompositions_` and the layout of the source grid.
  std::map<std::tuple<std::size_t, std::uint64_t, std::uint64_t, detail::CellOrder>, Decomposition>
      regridded_;
  wire::RegridStored queued_;
  std::uint64_t queued_bytes_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace

void copy_on_rank(const CopyPlan& plan, Connection& io, const PartialFileRemover& remover,
                  std::atomic<std::uint64_t>& progress) {
  Copier(plan, io, progress).run(remover);
}

}  // namespace millrace::launch
