// What a statistic makes of the attributes of a model's field.
#pragma once

#include "clientlib/streams/contents/output_variable.hpp"

namespace millrace::client {

// Names the operation. Throws if it has no meaning for the field.
void describe_operation(proto::Variable& variable, const proto::StreamDefinition& stream,
                        const proto::StreamVariable& definition);

// Sets the fill value, removes what is true only of the values that the model sends, and tells the
// accumulators whether to unpack.
void describe_results(proto::Variable& variable, OutputVariable& output, bool regridded);

// Sets a field's `attrs`: before the statistic those that describe the samples, and after it the others.
void set_given_attributes(proto::Variable& variable, const proto::StreamVariable& definition,
                          bool of_samples);

// Where the stored values lie, compared with the model's.
enum class Results : std::uint8_t { as_given, among_them, anywhere };
Results results_of(const proto::Variable& variable, bool regridded);  // of values that need no statistic

// The model's fill value, unless the type cannot hold it or a result could equal it. Returns the one chosen.
double declare_fill(proto::Variable& variable, const ModelVariable& source, Results results);

// proto::widen_for_regridding, for a variable that does not have its fill value yet.
void widen_for_regridding(proto::Variable& variable, const ModelVariable& source);

}  // namespace millrace::client
