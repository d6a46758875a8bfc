// Talking to a running server from outside it. Needs no MPI. Each call throws an Error if the contact file is
// missing or the server does not answer within `timeout`.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace millrace::server {

// One JSON object from each aggregator, in order. Among its keys: "pid", "peak_rss_bytes", "bytes_written".
std::vector<std::string> request_status(const std::filesystem::path& contact,
                                        std::chrono::milliseconds timeout);

// The server refuses new jobs and gives the running ones `grace` to finish. Then it stores what has arrived
// whole, closes their files unpublished, and exits. Returns once the server has taken the request.
void request_stop(const std::filesystem::path& contact, std::chrono::milliseconds grace,
                  std::chrono::milliseconds timeout);

// The same, but returns once the server has ended. Throws if it dies instead, or outlasts `grace` by
// `timeout`.
void stop_and_wait(const std::filesystem::path& contact, std::chrono::milliseconds grace,
                   std::chrono::milliseconds timeout);

}  // namespace millrace::server
