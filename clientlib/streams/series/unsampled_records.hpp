// The records in which a field is missing because it had no sample. Its variable lists them in an attribute,
// so that a later run does not take them for values that were stored.
#pragma once

#include <vector>

#include "millrace/file.hpp"
#include "proto/base/range.hpp"
#include "proto/model/schema.hpp"

namespace millrace::client {

std::vector<proto::Range> unsampled_records(const proto::Variable& variable);

// Collective. Notes `records` as sampled or not, and forgets all later ones. `stored` defines the variable.
void note_samples(Variable& variable, const proto::Variable& stored, proto::Range records, bool sampled);

}  // namespace millrace::client
