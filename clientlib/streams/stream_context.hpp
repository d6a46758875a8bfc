// What the streams of one run have in common.
#pragma once

#include "clientlib/streams/levels/level_fields.hpp"
#include "clientlib/streams/output_grids.hpp"
#include "proto/streams/stream_clock.hpp"
#include "proto/streams/stream_paths.hpp"

namespace millrace::client {

struct StreamContext {
  std::shared_ptr<detail::JobState> job;
  proto::Calendar calendar;
  std::map<std::string, std::string> keys;
  std::int64_t origin = 0;  // the first run's start
  proto::Moment now;
  ModelVariables model;
  LevelFields levels{job, model};
  OutputGrids grids{job, model};
  proto::TakenPaths paths;

  // A time as the files hold it.
  double seconds_of(std::int64_t time) const { return static_cast<double>(time - origin) / proto::second_us; }

  // Collective.
  void free_decompositions() {
    grids.free();
    levels.free();
  }

  // Rank 0 prints it.
  void warn(const std::string& text) const;
};

}  // namespace millrace::client
