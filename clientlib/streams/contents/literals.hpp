// Adds to a file the coordinates that the stream file gives: levels, scalars and the names of points.
#pragma once

#include "clientlib/streams/contents/file_contents.hpp"

namespace millrace::client {

constexpr std::string_view station_names = "station_name";

// The coordinate takes its units from the field that gives the levels. Does nothing if the file has it.
void define_levels(FileContents& contents, const proto::Levels& levels, const ModelVariables& model);

// Defines the scalars of all the file's fields, and returns each field's names for them. Where fields differ
// on a name, each has its own: height_tas, height_uas.
std::map<std::string, std::vector<std::string>> define_scalars(FileContents& contents,
                                                               const proto::StreamDefinition& stream,
                                                               std::span<const OutputVariable> outputs);

void define_stations(FileContents& contents, const std::vector<proto::Point>& points);

}  // namespace millrace::client
