// millrace status: shows the state of a running server.
#include <unistd.h>

#include <iostream>
#include <thread>

#include "launch/cli/command.hpp"
#include "server/admin.hpp"
#include "server/telemetry/views.hpp"

namespace millrace::launch {
namespace {

struct Request {
  bool json = false;
  bool prometheus = false;
  bool watch = false;
  std::chrono::milliseconds interval = std::chrono::seconds(1);
};

std::string fetch_status(const Request& request, const server::Settings& settings) {
  std::vector<server::AggregatorStatus> statuses;
  for (const std::string& answer : server::request_status(settings.contact, settings.timeout)) {
    statuses.push_back(server::status_from_json(answer));
  }
  const server::Overview overview(std::move(statuses));
  if (request.json) {
    return to_json(overview) + '\n';
  }
  return request.prometheus ? to_prometheus(overview) : to_text(overview);
}

void watch(const Request& request, const server::Settings& settings) {
  const bool redraws = !request.json && isatty(STDOUT_FILENO) != 0;
  const std::string_view before = redraws ? "\033[H\033[2J" : "";
  const std::string_view after = redraws || request.json ? "" : "\n";
  std::string view = fetch_status(request, settings);
  while (true) {
    std::cout << before << view << after << std::flush;
    if (!std::cout) {
      return;
    }
    std::this_thread::sleep_for(request.interval);
    try {
      view = fetch_status(request, settings);
    } catch (const Error&) {
      if (std::filesystem::exists(settings.contact)) {
        throw;
      }
      std::cerr << "millrace: the server has ended\n";
      return;
    }
  }
}

int status(const Request& request, const server::Settings& settings) {
  if (request.watch) {
    watch(request, settings);
  } else {
    std::cout << fetch_status(request, settings) << std::flush;
  }
  if (!std::cout) {
    proto::fail(ErrorCode::storage, "cannot write the status: ", proto::system_reason(errno));
  }
  return 0;
}

}  // namespace

Command status_command() {
  const auto request = std::make_shared<Request>();
  const auto choose = [request](bool Request::*flag) {
    return [request, flag](const std::string&) {
      (*request).*flag = true;
      if (request->prometheus && (request->json || request->watch)) {
        proto::fail(ErrorCode::invalid, "it goes with neither --json nor --watch");
      }
    };
  };
  return {.name = "status",
          .help = "Show a running server's jobs, files, rates and memory, and who it is waiting for",
          .scopes = scope::observer,
          .options = {{.name = "--watch",
                       .help = "Show it again and again, until the server ends",
                       .take = choose(&Request::watch)},
                      value_option("--interval", "TIME", "Between two looks of --watch (1s)",
                                   request->interval, parse_positive_duration),
                      {.name = "--json",
                       .help = "Print one JSON object on one line",
                       .take = choose(&Request::json)},
                      {.name = "--prometheus",
                       .help = "Print Prometheus's text format",
                       .take = choose(&Request::prometheus)}},
          .execute = [request](const Invocation& invocation) {
            return status(*request, settings_with_contact(invocation));
          }};
}

}  // namespace millrace::launch
