// A model that makes the ParallelIO calls which a script lists, one on each line: pio_scripted_model SCRIPT.
// It has one I/O system, one file and one decomposition at a time.
#include <pio.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

class Line {
 public:
  explicit Line(const std::string& text) : in_(text) {}

  template <class T = int>
  T next() {
    T value{};
    in_ >> value;
    return value;
  }

  std::string word() { return next<std::string>(); }

  template <class T = int>
  std::vector<T> rest() {
    return {std::istream_iterator<T>(in_), std::istream_iterator<T>()};
  }

 private:
  std::istringstream in_;
};

class Model {
 public:
  Model() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    PIOc_set_iosystem_error_handling(PIO_DEFAULT, PIO_RETURN_ERROR, nullptr);
  }

  // "fails STATUS CALL ..." expects that status of the call.
  void run(const std::string& text) {
    Line line(text);
    std::string call = line.word();
    int expected = PIO_NOERR;
    if (call == "fails") {
      expected = line.next();
      call = line.word();
    }
    if (const int status = calls_.at(call)(line); status != expected) {
      char message[PIO_MAX_NAME + 1];
      PIOc_strerror(status, message);
      std::cerr << "rank " << rank_ << ", '" << text << "': " << message << " (" << status << ")\n";
      MPI_Abort(MPI_COMM_WORLD, 3);
    }
  }

 private:
  // "init ROOT [PARTS]": the ranks are dealt into that many systems.
  int init(Line& line) {
    const int root = line.next();
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank_ % std::max(1, line.next()), rank_, &part);
    const int status = PIOc_Init_Intracomm(part, 1, 1, root, PIO_REARR_BOX, &system_);
    MPI_Comm_free(&part);
    return status;
  }

  // "create PATH IOTYPE MODE". A '%' in the path stands for the rank's parity.
  int create(Line& line) {
    std::string path = line.word();
    if (const std::size_t mark = path.find('%'); mark != std::string::npos) {
      path.replace(mark, 1, std::to_string(rank_ % 2));
    }
    int iotype = line.next();
    return PIOc_createfile(system_, &file_, &iotype, path.c_str(), line.next());
  }

  int open(Line& line) {
    const std::string path = line.word();
    return PIOc_open(system_, path.c_str(), line.next(), &file_);
  }

  int define_dimension(Line& line) {
    const std::string name = line.word();
    return PIOc_def_dim(file_, name.c_str(), line.next(), nullptr);
  }

  int define_variable(Line& line) {
    const std::string name = line.word();
    const std::vector<int> dimensions = line.rest();
    return PIOc_def_var(file_, name.c_str(), PIO_DOUBLE, std::ssize(dimensions), dimensions.data(), nullptr);
  }

  int set_chunks(Line& line) {
    const int variable = line.next();
    return PIOc_def_var_chunking(file_, variable, 0, line.rest<PIO_Offset>().data());
  }

  int rename(Line& line, int (*call)(int, int, const char*)) const {
    const int id = line.next();
    return call(file_, id, line.word().c_str());
  }

  // "map FILE REARRANGER LENGTH...". The file has a line of indices for each rank.
  int decompose(Line& line) {
    std::ifstream file(line.word());
    std::string own;
    for (int rank = 0; rank <= rank_; ++rank) {
      std::getline(file, own);
    }
    indices_ = Line(own).rest<PIO_Offset>();
    const int rearranger = line.next();
    const std::vector<int> shape = line.rest();
    return PIOc_init_decomp(system_, PIO_DOUBLE, std::ssize(shape), shape.data(), std::ssize(indices_),
                            indices_.data(), &map_, rearranger, nullptr, nullptr);
  }

  // "write VARIABLE FRAME". A value tells its frame, its rank and its cell.
  int write(Line& line) {
    const int variable = line.next();
    const int frame = line.next();
    std::vector<double> values;
    for (const PIO_Offset index : indices_) {
      values.push_back(1e8 * frame + 1e7 * rank_ + static_cast<double>(index));
    }
    PIOc_setframe(file_, variable, frame);
    return PIOc_write_darray(file_, variable, map_, std::ssize(values), values.data(), nullptr);
  }

  // "read VARIABLE FRAME" leaves the values in the file read-RANK.
  int read(Line& line) {
    const int variable = line.next();
    std::vector<double> values(indices_.size());
    PIOc_setframe(file_, variable, line.next());
    const int status = PIOc_read_darray(file_, variable, map_, std::ssize(values), values.data());
    std::ofstream("read-" + std::to_string(rank_))
        .write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * sizeof(double));
    return status;
  }

  // "put VARIABLE START VALUE...", along one dimension. Only the I/O task has meaningful arguments.
  int put(Line& line) const {
    const int variable = line.next();
    bool is_io_task = false;
    PIOc_iam_iotask(system_, &is_io_task);
    if (!is_io_task) {
      const PIO_Offset nonsense = -77 * rank_;
      return PIOc_put_vara_double(file_, variable, &nonsense, rank_ % 2 == 0 ? nullptr : &nonsense, nullptr);
    }
    const auto start = line.next<PIO_Offset>();
    const std::vector<double> values = line.rest<double>();
    const PIO_Offset count = std::ssize(values);
    return PIOc_put_vara_double(file_, variable, &start, &count, values.data());
  }

  // "length DIMENSION EXPECTED"
  int check_length(Line& line) const {
    PIO_Offset length = -1;
    PIOc_inq_dimlen(file_, line.next(), &length);
    return length == line.next() ? PIO_NOERR : PIO_EEDGE;
  }

  // Tells the test that all ranks have come this far, and waits for a line of input.
  int hold() const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_ == 0) {
      std::cout << "holding" << std::endl;
      std::string answer;
      std::getline(std::cin, answer);
    }
    return MPI_Barrier(MPI_COMM_WORLD);
  }

  int rank_ = 0;
  int system_ = 0;
  int file_ = 0;
  int map_ = 0;
  std::vector<PIO_Offset> indices_;
  const std::map<std::string, std::function<int(Line&)>> calls_{
      {"init", [this](Line& line) { return init(line); }},
      {"finalize", [this](Line&) { return PIOc_finalize(system_); }},
      {"create", [this](Line& line) { return create(line); }},
      {"open", [this](Line& line) { return open(line); }},
      {"redef", [this](Line&) { return PIOc_redef(file_); }},
      {"enddef", [this](Line&) { return PIOc_enddef(file_); }},
      {"sync", [this](Line&) { return PIOc_sync(file_); }},
      {"close", [this](Line&) { return PIOc_closefile(file_); }},
      {"dim", [this](Line& line) { return define_dimension(line); }},
      {"var", [this](Line& line) { return define_variable(line); }},
      {"chunks", [this](Line& line) { return set_chunks(line); }},
      {"deflate", [this](Line& line) { return PIOc_def_var_deflate(file_, line.next(), 1, 1, 1); }},
      {"rename_dim", [this](Line& line) { return rename(line, PIOc_rename_dim); }},
      {"rename_var", [this](Line& line) { return rename(line, PIOc_rename_var); }},
      {"map", [this](Line& line) { return decompose(line); }},
      {"free", [this](Line&) { return PIOc_freedecomp(system_, map_); }},
      {"write", [this](Line& line) { return write(line); }},
      {"read", [this](Line& line) { return read(line); }},
      {"put", [this](Line& line) { return put(line); }},
      {"length", [this](Line& line) { return check_length(line); }},
      {"hold", [this](Line&) { return hold(); }},
      {"die", [](Line&) { return MPI_Barrier(MPI_COMM_WORLD) + std::raise(SIGKILL); }}};
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Model model;
  std::ifstream script(argv[1]);
  for (std::string line; std::getline(script, line);) {
    model.run(line);
  }
  MPI_Finalize();
}
