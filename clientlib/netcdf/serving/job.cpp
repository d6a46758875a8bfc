#include "clientlib/netcdf/serving/job.hpp"

#include <algorithm>
#include <cstdlib>

#include "clientlib/guard/background.hpp"
#include "clientlib/guard/guard.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"
#include "proto/base/hashing.hpp"

namespace millrace::netcdf {
namespace {

using detail::Background;

// The first executable of a launch learns of the others only from Open MPI.
proto::Closing safe_closing(Guarding guarding) {
  if (Background::setting() == proto::Closing::wait) {
    return proto::Closing::wait;
  }
  const bool is_alone = Background::is_only_process();
  if (!guarding.receives_calls || (!is_alone && !guarding.from_the_start)) {
    return proto::Closing::unguarded;
  }
  if (!is_alone && !Background::launch()) {
    return proto::Closing::unknown_launch;
  }
  const char* const executables = std::getenv("OMPI_NUM_APP_CTX");
  return executables != nullptr && std::string_view(executables) != "1" ? proto::Closing::several_executables
                                                                        : proto::Closing::background;
}

}  // namespace

void require_closes_succeeded() {
  if (const Error* const failure = Background::failure()) {
    throw Error(ErrorCode::storage, std::string("earlier output has failed: ") + failure->what());
  }
}

Job::Job(Guarding guarding, Ranks* ranks) : ranks_(ranks), connection_(connect(guarding)) {}

// The closes wait if they must on any rank.
Connection Job::connect(Guarding guarding) {
  const auto agree = [&](std::uint64_t own) {
    Tally tally{.largest = own};
    if (ranks_ != nullptr) {
      ranks_->combine({&tally, 1});
    }
    return tally.largest;
  };
  const auto on_all = [&](const auto& action) {
    bool has_failed = false;
    try {
      action();
    } catch (const Error&) {
      current_status();
      has_failed = true;
    }
    if (agree(has_failed ? 1 : 0) != 0) {
      throw Unserved{.reason = reason::no_server};
    }
  };
  if (agree(std::getenv("MILLRACE_CONTACT") == nullptr ? 1 : 0) != 0) {
    throw Unserved{.reason = reason::no_server};
  }
  on_all([&] { closing_ = safe_closing(guarding); });
  closing_ = static_cast<proto::Closing>(agree(static_cast<std::uint64_t>(closing_)));
  const bool is_first = ranks_ == nullptr || ranks_->rank() == 0;
  name_ = "netcdf-" + std::to_string(agree(is_first ? proto::hash_of_bytes(fresh_job_id()) >> 16U : 0));
  std::optional<Connection> connection;
  on_all([&] {
    connection =
        ranks_ == nullptr || ranks_->size() == 1
            ? Background::connect_alone(name_, closing_)
            : Background::connect({.job = name_, .rank = ranks_->rank(), .size = ranks_->size()}, closing_);
  });
  return std::move(connection.value());
}

void Job::combine(std::vector<Tally>& tallies) {
  tallies.push_back({.largest = Background::failure() != nullptr ? 1U : 0U});
  if (has_several_ranks()) {
    ranks_->combine(tallies);
  }
  if (tallies.back().largest != 0) {
    require_closes_succeeded();
    throw Error(ErrorCode::storage, "earlier output has failed");
  }
  tallies.pop_back();
}

bool Job::any(bool own) {
  std::vector<Tally> tallies{{.largest = own ? 1U : 0U}};
  combine(tallies);
  return tallies.front().largest != 0;
}

bool Job::any_without_failing(bool own) {
  Tally tally{.largest = own ? 1U : 0U};
  if (has_several_ranks()) {
    ranks_->combine({&tally, 1});
  }
  return tally.largest != 0;
}

// Another aggregator may still be storing an earlier file of that name.
File Job::create(const std::filesystem::path& path, CreateOptions options) {
  writer_.flush();
  if (connection_.aggregators() == 1 && !has_several_ranks() && !detail::Guard::is_idle()) {
    detail::Guard::is_closed_only_by(name_, path.c_str());
  }
  options.publish_at_sync = true;
  return connection_.create(path, options);
}

File Job::open(const std::filesystem::path& path, Mode mode) {
  writer_.flush();
  return connection_.open(path, {.mode = mode});
}

std::optional<File> Job::reopen(const std::filesystem::path& path) {
  writer_.flush();
  const std::uint16_t own = Background::matching_closed_files(connection_, path);
  std::vector<Tally> mismatches(Background::most_closed_files);
  for (std::size_t bit = 0; bit < mismatches.size(); ++bit) {
    mismatches[bit].largest = (own >> bit & 1U) ^ 1U;
  }
  combine(mismatches);
  const auto match = std::ranges::find(mismatches, 0U, &Tally::largest);
  if (match == mismatches.end()) {
    return std::nullopt;
  }
  return Background::reopen(connection_, static_cast<int>(match - mismatches.begin()), path,
                            {.mode = Mode::append});
}

bool Job::may_finish_later(File& file) {
  return !any(closing_ != proto::Closing::background || Background::must_wait(file));
}

void Job::sync(File& file) {
  writer_.flush();
  may_finish_later(file) ? Background::sync(file) : file.sync();
}

void Job::close(File& file) try {
  writer_.flush();
  may_finish_later(file) ? Background::close(file) : file.close();
} catch (const Error&) {
  if (file.is_open()) {
    file.abandon();
  }
  throw;
}

}  // namespace millrace::netcdf
