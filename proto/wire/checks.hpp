// What a value must satisfy when it has been received from another process. Each check throws an Error.
#pragma once

#include "proto/wire/messages.hpp"
#include "proto/wire/values.hpp"

namespace millrace::proto {

void check_received(Type type);
void check_received(Mode mode);
void check_received(Rearranger rearranger);
void check_received(Closing closing);
void check_received(Hello::Role role);
void check_received(Access::Kind kind);
void check_received(Parcel::Kind kind);
void check_received(FileAction::How how);
void check_received(Inspect::What what);
void check_received(SeriesAction::How how);

void check_received(const Open& call);
void check_received(const Inspect& call);
void check_received(const SeriesAction& call);
void check_received(const LoadWeights& call);
void check_received(const Transfer& call);
void check_received(const Join& join);
void check_received(const FileAction& call);
void check_received(const AwaitCloses& request);
void check_received(const TimeReport& report);
void check_received(const JobLimits& job_limits);
void check_received(const Piece& piece);

}  // namespace millrace::proto
