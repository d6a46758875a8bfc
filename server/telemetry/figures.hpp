// What the summary and its advice both work out from an Overview.
#pragma once

#include <utility>

#include "proto/base/closing.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// The last job of the program whose slowest rank was blocked longest; null if no rank has reported.
const JobStatus* most_blocked(const Overview& overview);

// The latest job that came through another library's interface, if any did. Such a model cannot be asked to
// change its calls.
const JobStatus* relinked_job(const Overview& overview);

bool closes(const Overview& overview, proto::Closing closing);

// The longest first.
std::vector<std::pair<std::string, double>> calls_by_time(const RankTimes& rank);

double mean(const Overview& overview, double AggregatorStatus::*field);

PhaseSeconds mean_phases(const Overview& overview);

// The time that a rank spent on packing, unpacking, connecting and sorting maps.
double own_work_s(const RankTimes& rank);

}  // namespace millrace::server
