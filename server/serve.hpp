// The entry point of an aggregator process.
#pragma once

#include "server/system/settings.hpp"

namespace millrace::server {

// Runs one aggregator of a server, from MPI_Init to the end, and returns the process's exit status: 0 unless
// some job's output failed. The contact file appears when all aggregators listen, and goes when they end.
// SIGTERM and SIGINT stop it as request_stop() does.
int serve(const Settings& settings);

}  // namespace millrace::server
