// parallel_calls FIRST_SEED END_SEED
// For each seed, the ranks make random calls of netCDF-C on a netCDF-4 file that they share, and print every
// status and answer. It knows nothing of Millrace.
#include <netcdf.h>
#include <netcdf_par.h>

#include "tests/netcdf/shared_parts.hpp"

namespace millrace::test {
namespace {

class ParallelProgram {
 public:
  explicit ParallelProgram(unsigned seed) : dice_(seed), path_("file" + std::to_string(seed) + ".nc") {}

  void run() {
    dice_.say(path_, nc_create_par(path_.c_str(), NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file_));
    for (const std::size_t length :
         {std::size_t{NC_UNLIMITED}, 1 + dice_.below(5), 1 + dice_.below(40), 3 + dice_.below(90)}) {
      int id = 0;
      nc_def_dim(file_, ("d" + std::to_string(lengths_.size())).c_str(), length, &id);
      lengths_.push_back(length);
    }
    for (int phase = 0; phase < 3; ++phase) {
      for (int added = 0; added < 3; ++added) {
        define_variable();
      }
      dice_.say("attribute", nc_put_att_int(file_, NC_GLOBAL, "phase", NC_INT, 1, &phase));
      dice_.say("enddef", nc_enddef(file_));
      for (int call = 0; call < 20; ++call) {
        use(dice_.below(3) > 0);
      }
      if (dice_.below(2) == 0) {
        reopen(NC_WRITE);
      }
      dice_.say("redef", nc_redef(file_));
    }
    reopen(NC_NOWRITE);
    for (int call = 0; call < 10; ++call) {
      use(false);
    }
    dice_.say("close", nc_close(file_));
  }

 private:
  struct Field {
    std::vector<int> dimensions;
    bool is_deflated;
    std::size_t records = 0;  // netCDF-C 4.9.0 cannot read past these collectively
  };

  void define_variable() {
    Field field{.is_deflated = dice_.below(3) == 0};
    for (int id = 0; id < 4; ++id) {
      if (dice_.below(4) > 0 || (id == 3 && field.dimensions.empty())) {
        field.dimensions.push_back(id);
      }
    }
    int id = 0;
    const auto type = static_cast<nc_type>(NC_SHORT + dice_.below(4));
    dice_.say("def_var", nc_def_var(file_, ("v" + std::to_string(fields_.size())).c_str(), type,
                                    static_cast<int>(field.dimensions.size()), field.dimensions.data(), &id));
    const int fill = -1;
    nc_put_att_int(file_, id, "_FillValue", type, 1, &fill);
    if (field.is_deflated) {
      dice_.say("deflate", nc_def_var_deflate(file_, id, 1, 1, 1));
    } else if (dice_.below(25) == 0) {
      dice_.say("checksums", nc_def_var_fletcher32(file_, id, 1));
      field.is_deflated = true;
    }
    fields_.push_back(field);
  }

  void use(bool writes) {
    const auto id = static_cast<int>(dice_.below(fields_.size()));
    Field& field = fields_[id];
    const int refusal = was_reopened_ ? NC_NOERR : nc_var_par_access(file_, id, NC_INDEPENDENT);
    const bool is_collective = field.is_deflated || dice_.below(3) > 0;
    dice_.say("access",
              refusal + nc_var_par_access(file_, id, is_collective ? NC_COLLECTIVE : NC_INDEPENDENT));
    std::vector<std::size_t> shape;
    for (const int dimension : field.dimensions) {
      shape.push_back(dimension > 0 ? lengths_[dimension]
                                    : field.records + (writes && is_collective ? 1 : 0));
    }
    const OwnPart region = dice_.region_in(shape, !field.is_deflated);
    const OwnPart part = dice_.own_part_of(region);
    std::vector<double> values = part.values(dice_.below(100));
    if (region.elements() == 0) {
      return;
    }
    if (writes) {
      dice_.say("put", nc_put_vars_double(file_, id, part.start.data(), part.count.data(), part.stride.data(),
                                          values.data()));
      unsigned long end = field.dimensions[0] == 0 && part.elements() > 0
                              ? part.start[0] + (part.count[0] - 1) * part.stride[0] + 1
                              : 0;
      MPI_Allreduce(MPI_IN_PLACE, &end, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);
      field.records = std::max<std::size_t>(field.records, end);
    } else {
      const int status = nc_get_vars_double(file_, id, part.start.data(), part.count.data(),
                                            part.stride.data(), values.data());
      dice_.say("get", status != NC_NOERR ? status : digest_of(values));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (writes && dice_.below(10) == 0) {
      dice_.say("sync", nc_sync(file_));
    }
  }

  void reopen(int mode) {
    dice_.say("close", nc_close(file_));
    dice_.say("open", nc_open_par(path_.c_str(), mode, MPI_COMM_WORLD, MPI_INFO_NULL, &file_));
    was_reopened_ = true;
    std::size_t records = 0;
    nc_inq_dimlen(file_, 0, &records);
    dice_.say("records", static_cast<long long>(records));
  }

  SharedDice dice_;
  std::string path_;
  int file_ = 0;
  bool was_reopened_ = false;  // netCDF-C then knows of a variable's filters only once it has used it
  std::vector<std::size_t> lengths_;
  std::vector<Field> fields_;
};

}  // namespace
}  // namespace millrace::test

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  for (unsigned seed = std::stoul(arguments[1]); seed < std::stoul(arguments[2]); ++seed) {
    millrace::test::ParallelProgram(seed).run();
  }
  MPI_Finalize();
}
