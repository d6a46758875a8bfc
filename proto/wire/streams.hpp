// The payloads of streams.proto as bytes. Decoding throws an Error at anything malformed.
#pragma once

#include "proto/model/regridding.hpp"
#include "proto/streams/stream_definition.hpp"

namespace millrace::proto {

std::string encode(const std::vector<StreamDefinition>& streams);
std::vector<StreamDefinition> decode_streams(std::string_view bytes);

std::string encode(const WeightGrids& grids);
WeightGrids decode_grids(std::string_view bytes);

}  // namespace millrace::proto
