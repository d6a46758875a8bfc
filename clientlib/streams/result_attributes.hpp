// What a statistic makes of the attributes of a model's field.
#pragma once

#include "clientlib/streams/model_variables.hpp"

namespace millrace::client {

// Names the operation. Throws if it has no meaning for the field.
void describe_operation(proto::Variable& variable, const proto::StreamDefinition& stream,
                        const proto::StreamVariable& definition);

// Sets the fill value, and removes what is true only of the values that the model sends. Returns whether the
// results are to be unpacked.
bool describe_values(proto::Variable& variable, const ModelVariable& source, proto::Operation operation,
                     bool regridded);

// Where the stored values lie, compared with the model's.
enum class Results : std::uint8_t { as_given, among_them, anywhere };
Results results_of(const proto::Variable& variable, bool regridded);  // of values that need no statistic

// The model's fill value, unless the type cannot hold it or a result could equal it. Returns the one chosen.
double declare_fill(proto::Variable& variable, const ModelVariable& source, Results results);

// proto::widen_for_regridding, for a variable that does not have its fill value yet.
void widen_for_regridding(proto::Variable& variable, const ModelVariable& source);

}  // namespace millrace::client
