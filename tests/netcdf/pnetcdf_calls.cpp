// pnetcdf_calls FIRST_SEED END_SEED
// For each seed, the ranks make random calls of PnetCDF on a file, and print every status and answer. It
// knows nothing of Millrace. Some calls are wrong on purpose.
#include <pnetcdf.h>

#include <array>
#include <deque>

#include "tests/netcdf/shared_parts.hpp"

namespace millrace::test {
namespace {

using Part = OwnPart<MPI_Offset>;

class PnetcdfProgram {
 public:
  explicit PnetcdfProgram(unsigned seed) : dice_(seed), path_("file" + std::to_string(seed) + ".nc") {}

  void run() {
    const int mode = std::array{0, NC_64BIT_OFFSET, NC_64BIT_DATA}.at(dice_.below(3));
    dice_.say(path_, ncmpi_create(MPI_COMM_WORLD, path_.c_str(), mode, MPI_INFO_NULL, &file_));
    for (const std::size_t length :
         {std::size_t{0}, 1 + dice_.below(5), 1 + dice_.below(40), 3 + dice_.below(90)}) {
      int id = 0;
      ncmpi_def_dim(file_, ("d" + std::to_string(id_count_++)).c_str(), static_cast<MPI_Offset>(length), &id);
    }
    for (int phase = 0; phase < 3; ++phase) {
      define();
      dice_.say("attach", ncmpi_buffer_attach(file_, 1 << 24));
      for (int round = 0; round < 12; ++round) {
        exchange(dice_.below(3) > 0, dice_.below(4) > 0);
      }
      dice_.say("detach", ncmpi_buffer_detach(file_));
      if (dice_.below(2) == 0) {
        dice_.say("close", ncmpi_close(file_));
        dice_.say("open", ncmpi_open(MPI_COMM_WORLD, path_.c_str(), NC_WRITE, MPI_INFO_NULL, &file_));
      }
      dice_.say("redef", ncmpi_redef(file_));
    }
    dice_.say("close", ncmpi_close(file_));
  }

 private:
  struct Use {
    int varid;
    Part part;
    std::vector<double> values;
  };

  // PnetCDF leaves unfilled what it is not asked to fill, so every variable and record is filled.
  void define() {
    dice_.say("set_fill", ncmpi_set_fill(file_, NC_FILL, nullptr));
    for (int added = 0; added < 3; ++added) {
      std::vector<int> dimensions;
      for (int id = 0; id < 4; ++id) {
        if (dice_.below(4) > 0) {
          dimensions.push_back(id);
        }
      }
      int id = 0;
      dice_.say("def_var", ncmpi_def_var(file_, ("v" + std::to_string(id_count_++)).c_str(),
                                         static_cast<nc_type>(NC_SHORT + dice_.below(4)),
                                         static_cast<int>(dimensions.size()), dimensions.data(), &id));
      dimensions_.push_back(dimensions);
    }
    const int varid = static_cast<int>(dice_.below(dimensions_.size()));
    dice_.say("attribute", ncmpi_put_att_int(file_, varid, "count", NC_INT, 1, &id_count_));
    dice_.say("rename", ncmpi_rename_var(file_, varid, ("w" + std::to_string(id_count_++)).c_str()));
    dice_.say("early put", ncmpi_put_var_double_all(file_, varid, nullptr));
    dice_.say("enddef", ncmpi_enddef(file_));
  }

  std::vector<MPI_Offset> shape_of(int varid) {
    std::vector<MPI_Offset> shape;
    for (const int dimid : dimensions_[varid]) {
      ncmpi_inq_dimlen(file_, dimid, &shape.emplace_back());
    }
    return shape;
  }

  void add_record() {
    MPI_Offset records = 0;
    ncmpi_inq_dimlen(file_, 0, &records);
    for (std::size_t varid = 0; varid < dimensions_.size(); ++varid) {
      if (!dimensions_[varid].empty() && dimensions_[varid][0] == 0) {
        dice_.say("fill", ncmpi_fill_var_rec(file_, static_cast<int>(varid), records));
      }
    }
  }

  // Each row of the part, as a part of its own.
  int post_rows(Use& use, bool writes) {
    std::vector<Part> rows(use.part.count[0], use.part);
    std::vector<MPI_Offset*> starts;
    std::vector<MPI_Offset*> counts;
    for (Part& row : rows) {
      row.start[0] += static_cast<MPI_Offset>(starts.size());
      row.count[0] = 1;
      starts.push_back(row.start.data());
      counts.push_back(row.count.data());
    }
    const int parts = static_cast<int>(rows.size());
    return writes ? ncmpi_iput_varn_double(file_, use.varid, parts, starts.data(), counts.data(),
                                           use.values.data(), nullptr)
                  : ncmpi_iget_varn_double(file_, use.varid, parts, starts.data(), counts.data(),
                                           use.values.data(), nullptr);
  }

  // Through an MPI datatype that takes every second value.
  int post_spread(Use& use, bool writes) {
    const auto elements = static_cast<int>(use.values.size());
    use.values.resize(2 * use.values.size(), 5);
    for (std::size_t i = elements; i > 0; --i) {
      use.values[2 * (i - 1)] = use.values[i - 1];
    }
    MPI_Datatype spread = MPI_DATATYPE_NULL;
    MPI_Type_vector(elements, 1, 2, MPI_DOUBLE, &spread);
    MPI_Type_commit(&spread);
    const Part& part = use.part;
    const MPI_Offset count = elements > 0 ? 1 : 0;
    const int status = writes
                           ? ncmpi_bput_vars(file_, use.varid, part.start.data(), part.count.data(),
                                             part.stride.data(), use.values.data(), count, spread, nullptr)
                           : ncmpi_iget_vars(file_, use.varid, part.start.data(), part.count.data(),
                                             part.stride.data(), use.values.data(), count, spread, nullptr);
    MPI_Type_free(&spread);
    return status;
  }

  int carry_out(Use& use, bool writes, bool is_collective) {
    const Part& part = use.part;
    if (writes) {
      return (is_collective ? ncmpi_put_vars_double_all : ncmpi_put_vars_double)(
          file_, use.varid, part.start.data(), part.count.data(), part.stride.data(), use.values.data());
    }
    return (is_collective ? ncmpi_get_vars_double_all : ncmpi_get_vars_double)(
        file_, use.varid, part.start.data(), part.count.data(), part.stride.data(), use.values.data());
  }

  // Puts or gets a few variables.
  void exchange(bool writes, bool is_collective) {
    if (writes && dice_.below(3) == 0) {
      add_record();
    }
    dice_.say("mode", is_collective ? NC_NOERR : ncmpi_begin_indep_data(file_));
    std::deque<Use> uses;
    const std::size_t salt = dice_.below(100);
    for (std::size_t varid = dice_.below(3); varid < dimensions_.size(); varid += 1 + dice_.below(4)) {
      const std::size_t way = dice_.below(3);
      Part part = dice_.own_part_of(dice_.region_in(shape_of(static_cast<int>(varid)), way > 0));
      Use& use =
          uses.emplace_back(Use{.varid = static_cast<int>(varid), .part = part, .values = part.values(salt)});
      // PnetCDF 1.12 leaves a rank out of a collective put of records if its part is wrong.
      const bool may_be_wrong = !part.count.empty() && (way < 2 || !writes || !is_collective);
      if (dice_.below(30) == 0 && dice_.is_my_turn() && may_be_wrong) {
        use.part.start.back() = -1;
      }
      dice_.say("use " + std::to_string(way), way == 0 && !part.count.empty() && use.part.start.back() >= 0
                                                  ? post_rows(use, writes)
                                              : way < 2 ? post_spread(use, writes)
                                                        : carry_out(use, writes, is_collective));
    }
    dice_.say("wrong wait", is_collective ? ncmpi_wait(file_, NC_REQ_ALL, nullptr, nullptr)
                                          : ncmpi_wait_all(file_, NC_REQ_ALL, nullptr, nullptr));
    dice_.say("wait", is_collective ? ncmpi_wait_all(file_, NC_REQ_ALL, nullptr, nullptr)
                                    : ncmpi_wait(file_, NC_REQ_ALL, nullptr, nullptr));
    for (const Use& use : uses) {
      dice_.say("values", digest_of(use.values));
    }
    dice_.say("mode", is_collective ? NC_NOERR : ncmpi_end_indep_data(file_));
    if (dice_.below(8) == 0) {
      dice_.say("sync", ncmpi_sync(file_));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  SharedDice dice_;
  std::string path_;
  int file_ = 0;
  int id_count_ = 0;
  std::vector<std::vector<int>> dimensions_;  // by varid
};

}  // namespace
}  // namespace millrace::test

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  for (unsigned seed = std::stoul(arguments[1]); seed < std::stoul(arguments[2]); ++seed) {
    millrace::test::PnetcdfProgram(seed).run();
  }
  MPI_Finalize();
}
