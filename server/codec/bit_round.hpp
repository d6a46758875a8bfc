// BitRound: rounding away the low bits of reals, so that they compress.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::server::codec {

// Keeps `keep_bits` of each mantissa, rounding halves away from zero as netCDF-C does. Leaves alone the fill
// value, infinities, NaNs, what `attributes` make missing, and values that would round to any of these.
// `type` is float32 or float64.
void bit_round(Type type, std::span<std::byte> values, int keep_bits, std::string_view fill,
               const std::vector<proto::Attribute>& attributes = {});

}  // namespace millrace::server::codec
