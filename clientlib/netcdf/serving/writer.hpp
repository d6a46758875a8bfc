// Hands the puts of one process to the server, and keeps a job's maps.
#pragma once

#include <functional>
#include <list>

#include "clientlib/netcdf/serving/parts.hpp"
#include "millrace/millrace.hpp"

namespace millrace::netcdf {

// In a job of one rank, a put of many values becomes a write, which waits in staging and not for the server.
// Small puts that continue each other, such as the rows of a field, are joined first.
class Writer {
 public:
  explicit Writer(Connection& connection) : connection_(&connection) {}

  // The values have the variable's type. `variable` must last until flush(), which comes before any other
  // call.
  void put(Variable& variable, const Part& part, const Input& values);
  void flush();

  // Collective. The map of that key, from `make` unless it was used lately.
  const Decomposition& map(std::uint64_t key, const std::function<Decomposition()>& make);

 private:
  bool try_to_join(const Variable& variable, const Part& part, const Input& values);
  void send(Variable& variable, const Slab& slab, const Input& values);

  Connection* connection_;
  std::list<std::pair<std::uint64_t, Decomposition>> maps_;  // by their keys; the latest first
  Variable* joined_variable_ = nullptr;
  Slab joined_slab_;
  std::string joined_values_;
};

}  // namespace millrace::netcdf
