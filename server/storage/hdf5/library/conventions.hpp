// The attribute names and other constants with which netCDF-4 represents its data model in HDF5.
#pragma once

#include <array>
#include <string_view>

namespace millrace::server::hdf5 {

constexpr const char* class_attribute = "CLASS";
constexpr const char* name_attribute = "NAME";
constexpr const char* dimension_list = "DIMENSION_LIST";
constexpr const char* reference_list = "REFERENCE_LIST";
constexpr const char* dimension_number = "_Netcdf4Dimid";
constexpr const char* dimension_numbers = "_Netcdf4Coordinates";
constexpr const char* provenance_attribute = "_NCProperties";
constexpr const char* classic_model_attribute = "_nc3_strict";
constexpr const char* keep_bits_attribute = "_QuantizeBitRoundNumberOfSignificantBits";

constexpr std::array<std::string_view, 8> hidden_attributes{
    class_attribute,  name_attribute,    dimension_list,       reference_list,
    dimension_number, dimension_numbers, provenance_attribute, classic_model_attribute};

constexpr std::string_view our_provenance = "version=2,writer=millrace,";
constexpr std::string_view scale_class = "DIMENSION_SCALE";
constexpr std::string_view placeholder_name = "This is a netCDF dimension but not a netCDF variable.";
constexpr std::string_view non_coordinate_prefix = "_nc4_non_coord_";

constexpr int zstd_filter = 32015;

}  // namespace millrace::server::hdf5
