// BP5, with each rank's doubles as a block of its own: nothing is rearranged. Settings go to the engine.
#include <adios2.h>

#include "driver.hpp"

namespace peers {
namespace {

class Adios2 : public Library {
 public:
  explicit Adios2(const Settings& settings) : adios_(MPI_COMM_WORLD), io_(adios_.DeclareIO("output")) {
    io_.SetEngine("BP5");
    io_.SetParameters(settings);
  }

  void decompose(const Workload&) override {}

  void create(const std::string& path, const Workload& workload) override {
    io_.RemoveAllVariables();
    variables_.clear();
    for (const Field& field : workload.fields) {
      variables_.push_back(
          io_.DefineVariable<double>(field.name, {}, {}, {workload.maps[field.map].indices.size()}));
    }
    engine_ = io_.Open(path, adios2::Mode::Write);
  }

  void write(const Workload&, std::size_t field, int, void* values) override {
    if (field == 0) {
      engine_.BeginStep();
    }
    engine_.Put(variables_[field], static_cast<const double*>(values));
  }

  void end_record() override { engine_.EndStep(); }
  void close() override { engine_.Close(); }

 private:
  adios2::ADIOS adios_;
  adios2::IO io_;
  adios2::Engine engine_;
  std::vector<adios2::Variable<double>> variables_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<Adios2>(settings);
}

}  // namespace peers
