// Puts and gets that all ranks of a job make together. Each variable of a call becomes one transfer, on a map
// that is registered when its pattern is new.
#pragma once

#include "clientlib/netcdf/serving/job.hpp"
#include "clientlib/netcdf/serving/mirror.hpp"

namespace millrace::netcdf {

// What one rank moves of one variable. The values have the variable's type; strings are pointers.
struct Request {
  Mirror::MirroredVariable* variable;
  Parts parts;
  void* values = nullptr;
};

// Collective. The ranks give the same variables in the same order, with parts that are in bounds.
void put_together(Job& job, Mirror& mirror, std::span<const Request> requests);
void get_together(Job& job, std::span<const Request> requests);

// Collective. Gives one record the fill value.
void fill_together(Job& job, Mirror& mirror, Mirror::MirroredVariable& variable, std::size_t record);

// For one rank. In a job of several, await_own_puts() follows before the model goes on, so that any rank
// finds the values.
void put_alone(Job& job, Mirror& mirror, const Request& request);
void await_own_puts(Job& job);
void get_alone(Job& job, const Request& request);

}  // namespace millrace::netcdf
