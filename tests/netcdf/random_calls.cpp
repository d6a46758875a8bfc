// random_calls FIRST_SEED END_SEED
// For each seed, makes random calls of netCDF-C on a file of its own, and prints every status and answer. It
// knows nothing of Millrace. Some calls are wrong on purpose.
#include <netcdf.h>

#include <array>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace {

struct Part {
  std::vector<std::size_t> start;
  std::vector<std::size_t> count;
  std::vector<std::ptrdiff_t> stride;
  std::size_t elements = 1;
};

class Program {
 public:
  explicit Program(unsigned seed) : dice_(seed), path_("file" + std::to_string(seed) + ".nc") {
    constexpr std::array modes{
        0, NC_64BIT_OFFSET, NC_64BIT_DATA, NC_NETCDF4, NC_NETCDF4 | NC_CLASSIC_MODEL, NC_NETCDF4};
    mode_ = modes.at(seed % modes.size());
  }

  void run() {
    say(path_, nc_create(path_.c_str(), mode_, &file_));
    groups_ = {file_};
    for (int phase = 0; phase < 4; ++phase) {
      repeat(3, &Program::define_dimension);
      repeat(below(2), &Program::define_group);
      repeat(4, &Program::define_variable);
      repeat(6, &Program::change_attribute);
      if (below(8) > 0) {
        say("enddef", nc_enddef(file_));
      }
      repeat(40, &Program::use);
      if (below(3) == 0) {
        reopen();
      }
      say("redef", nc_redef(file_));
    }
    describe();
    say("close", nc_close(file_));
  }

 private:
  std::size_t below(std::size_t limit) { return limit == 0 ? 0 : dice_() % limit; }
  int group() { return groups_[below(groups_.size())]; }
  std::string name(char kind) { return kind + std::to_string(below(40)); }

  static int say(const std::string& call, int status) {
    std::cout << '\n' << call << " -> " << status;
    return status;
  }

  void repeat(std::size_t times, void (Program::*action)()) {
    for (; times > 0; --times) {
      (this->*action)();
    }
  }

  int variable_in(int ncid) {
    int count = 0;
    nc_inq_nvars(ncid, &count);
    return static_cast<int>(below(count + (below(30) == 0 ? 1 : 0)));
  }

  // netCDF-C 4.9.0 misplaces values beside a second unlimited dimension, so there is one at most.
  void define_dimension() {
    const std::size_t length = dimensions_ == 0 ? NC_UNLIMITED : 1 + below(below(3) == 0 ? 60 : 5);
    int id = -1;
    const std::string chosen = name('d');
    dimensions_ +=
        say("def_dim " + chosen, nc_def_dim(file_, chosen.c_str(), length, &id)) == NC_NOERR ? 1 : 0;
    std::cout << ' ' << id;
  }

  void define_group() {
    int id = 0;
    const std::string chosen = name('g');
    const int status = say("def_grp " + chosen, nc_def_grp(group(), chosen.c_str(), &id));
    if (status == NC_NOERR) {
      groups_.push_back(id);
    }
  }

  void define_variable() {
    const int ncid = group();
    const auto type = static_cast<nc_type>(1 + below(below(3) == 0 ? NC_STRING : NC_DOUBLE));
    std::vector<int> dimensions(below(4));
    for (std::size_t d = 0; d < dimensions.size(); ++d) {
      dimensions[d] = d == 0 && below(2) == 0 ? 0 : 1 + static_cast<int>(below(dimensions_ - 1));
    }
    int id = -1;
    const std::string chosen = name('v');
    const int status = say(
        "def_var " + chosen,
        nc_def_var(ncid, chosen.c_str(), type, static_cast<int>(dimensions.size()), dimensions.data(), &id));
    if (status == NC_NOERR && type != NC_STRING) {
      set_storage(ncid, id, type, dimensions.size());
    }
  }

  void set_storage(int ncid, int id, nc_type type, std::size_t rank) {
    if (below(3) == 0) {
      say("deflate",
          nc_def_var_deflate(ncid, id, static_cast<int>(below(2)), 1, 1 + static_cast<int>(below(5))));
    }
    if (below(4) == 0 && rank > 0) {
      say("chunking", nc_def_var_chunking(ncid, id, NC_CHUNKED, std::vector(rank, 1 + below(2)).data()));
    }
    // In the classic model, netCDF-C 4.9.0 cannot end the definition of a quantized variable after nc_redef.
    if (below(4) == 0 && (mode_ & NC_CLASSIC_MODEL) == 0) {
      say("quantize", nc_def_var_quantize(ncid, id, 1 + static_cast<int>(below(3)), 2));
    }
    if (below(60) == 0) {
      say("fletcher32", nc_def_var_fletcher32(ncid, id, 1));
    }
    if (below(4) == 0 && type != NC_CHAR) {
      const int fill = 9;
      say("_FillValue", nc_put_att_int(ncid, id, "_FillValue", type, 1, &fill));
    }
  }

  void change_attribute() {
    const int ncid = group();
    const int owner = below(3) == 0 ? NC_GLOBAL : variable_in(ncid);
    const std::string chosen = "a" + std::to_string(below(4));
    const std::vector values(below(4), static_cast<double>(below(100)));
    // In netCDF-4, netCDF-C leaves the earlier value behind when it removes an attribute that it has
    // replaced.
    const bool may_remove = (mode_ & NC_NETCDF4) == 0 || chosen > "a1";
    const bool exists = nc_inq_attid(ncid, owner, chosen.c_str(), nullptr) == NC_NOERR;
    const bool must_remove = may_remove && exists && (mode_ & NC_NETCDF4) != 0;
    switch (must_remove ? below(2) : may_remove ? below(6) : 2 + below(4)) {
      case 0:
        say("del_att " + chosen, nc_del_att(ncid, owner, chosen.c_str()));
        return;
      case 1:
        say("rename_att " + chosen,
            nc_rename_att(ncid, owner, chosen.c_str(), ("b" + std::to_string(below(9))).c_str()));
        return;
      case 2:
        // In netCDF-4, netCDF-C loses a character that replaces empty text.
        say("put_att_text " + chosen,
            nc_put_att_text(ncid, owner, chosen.c_str(), values.size() + ((mode_ & NC_NETCDF4) != 0 ? 1 : 0),
                            "text"));
        return;
      default:
        say("put_att " + chosen,
            nc_put_att_double(ncid, owner, chosen.c_str(), below(2) == 0 ? NC_INT : NC_DOUBLE, values.size(),
                              values.data()));
    }
  }

  Part part_of(int ncid, int id, bool may_grow) {
    int rank = 0;
    std::array<int, NC_MAX_VAR_DIMS> dimensions{};
    nc_inq_var(ncid, id, nullptr, nullptr, &rank, dimensions.data(), nullptr);
    Part part;
    const bool is_whole = below(3) == 0;
    for (int d = 0; d < rank; ++d) {
      std::size_t length = 0;
      nc_inq_dimlen(ncid, dimensions.at(d), &length);
      length += (dimensions.at(d) == 0 && may_grow && length < 6 ? 2 : 0) + (below(40) == 0 ? 1 : 0);
      const std::size_t stride = is_whole || below(6) > 0 || dimensions.at(d) == 0 ? 1 : 2;
      part.start.push_back(is_whole ? 0 : below(length));
      const std::size_t room = (length - part.start.back() + stride - 1) / stride;
      part.count.push_back(is_whole || room == 0 ? room : 1 + below(room));
      part.stride.push_back(static_cast<std::ptrdiff_t>(stride));
      part.elements *= part.count.back();
    }
    return part;
  }

  void put_rows(int ncid, int id, Part part, const std::vector<double>& values) {
    const std::size_t d = part.count.size() - 2;
    std::fill_n(part.count.begin(), d, 1);
    for (std::size_t rows = std::exchange(part.count[d], 1); rows > 0; --rows, ++part.start[d]) {
      say("put row", nc_put_vara_double(ncid, id, part.start.data(), part.count.data(), &values[rows % 2]));
    }
  }

  void put(int ncid, int id, nc_type type) {
    const Part part = part_of(ncid, id, true);
    std::vector<double> values(part.elements + 100);
    for (double& value : values) {
      value = static_cast<double>(below(1000)) / 8;
    }
    std::vector<const char*> strings(values.size(), below(2) == 0 ? "one" : "");
    if (type == NC_STRING) {
      say("put strings", nc_put_vars_string(ncid, id, part.start.data(), part.count.data(),
                                            part.stride.data(), strings.data()));
    } else if (type == NC_CHAR && below(10) > 0) {
      say("put text",
          nc_put_vara_text(ncid, id, part.start.data(), part.count.data(),
                           std::string(values.size(), static_cast<char>('a' + below(26))).data()));
    } else if (part.count.size() > 1 && below(3) == 0) {
      put_rows(ncid, id, part, values);
    } else {
      say("put", nc_put_vars_double(ncid, id, part.start.data(), part.count.data(), part.stride.data(),
                                    values.data()));
    }
  }

  void get(int ncid, int id, nc_type type) {
    const Part part = part_of(ncid, id, false);
    std::vector<double> values(part.elements);
    std::vector<char*> strings(part.elements);
    std::string text(part.elements, ' ');
    const int status = say(
        "get",
        type == NC_STRING ? nc_get_vara_string(ncid, id, part.start.data(), part.count.data(), strings.data())
        : type == NC_CHAR ? nc_get_vara_text(ncid, id, part.start.data(), part.count.data(), text.data())
                          : nc_get_vars_double(ncid, id, part.start.data(), part.count.data(),
                                               part.stride.data(), values.data()));
    std::size_t digest = std::hash<std::string>()(text);
    for (std::size_t i = 0; status == NC_NOERR && i < part.elements; ++i) {
      digest = 31 * digest + std::hash<double>()(values[i]) +
               std::hash<std::string>()(strings[i] != nullptr ? strings[i] : "");
      nc_free_string(1, &strings[i]);
    }
    std::cout << ' ' << (status == NC_NOERR ? digest : 0);
  }

  void use() {
    const int ncid = group();
    const int id = variable_in(ncid);
    nc_type type = NC_NAT;
    nc_inq_vartype(ncid, id, &type);
    const std::size_t choice = below(40);
    if (choice < 24) {
      put(ncid, id, type);
    } else if (choice < 35) {
      get(ncid, id, type);
    } else if (choice < 38) {
      change_attribute();
    } else if (choice == 38) {
      say("sync", nc_sync(file_));
    } else {
      say("late deflate", nc_def_var_deflate(ncid, id, 1, 1, 1));
    }
  }

  void reopen() {
    say("close", nc_close(file_));
    say("open", nc_open(path_.c_str(), NC_WRITE, &file_));
    groups_ = {file_};
    describe();
  }

  void describe() {
    for (const int ncid : groups_) {
      std::array<int, 4> counts{};
      say("inq", nc_inq(ncid, counts.data(), &counts[1], &counts[2], &counts[3]));
      std::size_t records = 0;
      nc_inq_dimlen(ncid, 0, &records);
      std::cout << ' ' << counts[0] << ' ' << counts[1] << ' ' << counts[2] << ' ' << counts[3] << ' '
                << records;
      for (int id = 0; id < counts[1]; ++id) {
        std::array<char, NC_MAX_NAME + 1> found{};
        std::array<int, 6> answers{};
        std::array<std::size_t, 4> chunks{};
        say("inq_var", nc_inq_var(ncid, id, found.data(), answers.data(), nullptr, nullptr, &answers[1]));
        nc_inq_var_deflate(ncid, id, &answers[2], nullptr, &answers[3]);
        nc_inq_var_chunking(ncid, id, &answers[4], chunks.data());
        nc_inq_var_quantize(ncid, id, &answers[5], nullptr);
        // The default chunk of a bare record variable depends on when netCDF-C works it out.
        std::cout << ' ' << found.data() << ' ' << (chunks[1] > 0 ? chunks[0] : 0) << ' ' << chunks[1];
        for (const int answer : answers) {
          std::cout << ' ' << answer;
        }
      }
    }
  }

  std::mt19937 dice_;
  std::string path_;
  int mode_ = 0;
  int file_ = 0;
  int dimensions_ = 0;
  std::vector<int> groups_;
};

}  // namespace

int main(int, char** arguments) {
  for (unsigned seed = std::stoul(arguments[1]); seed < std::stoul(arguments[2]); ++seed) {
    Program(seed).run();
  }
  std::cout << '\n';
}
