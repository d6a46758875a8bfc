// Which parts of a call its fingerprint covers.
#include <gtest/gtest.h>

#include <set>

#include "tests/unit/messages.hpp"

namespace millrace::test {
namespace {

using namespace proto;

// Gives a function that tells whether a change to the call's request changes its fingerprint.
template <class Request>
auto changes_to(wire::Call call, Request* (wire::Call::*request)()) {
  (call.*request)();
  return [call, request](const auto& change) {
    wire::Call changed = call;
    change(*(changed.*request)());
    return fingerprint(changed) != fingerprint(call);
  };
}

TEST(Fingerprints, OfACreateCoverOnlyTheFormat) {
  const auto matters = changes_to(create_call("/a.nc"), &wire::Call::mutable_open);
  EXPECT_FALSE(matters([](auto& m) { m.set_path("/b.nc"); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_directory()->set_inode(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.add_names(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_options()->set_clobber(true); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_options()->set_stripe_size(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_options()->add_hints(); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_options()->set_format(index_of(Format::netcdf4)); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_mode(index_of(Mode::read)); }));
}

TEST(Fingerprints, OfAnOpenCoverTheModeAndTheAssumedOutline) {
  wire::Call open = create_call("/a.nc");
  open.mutable_open()->set_mode(index_of(Mode::read));
  const auto matters = changes_to(open, &wire::Call::mutable_open);
  EXPECT_FALSE(matters([](auto& m) { m.set_path("/b.nc"); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_mode(index_of(Mode::append)); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_assumed(1); }));
}

TEST(Fingerprints, OfAnAttributeLeaveOutItsValues) {
  const auto matters = changes_to(attribute_call({}, "units", "K"), &wire::Call::mutable_define);
  EXPECT_FALSE(matters([](auto& m) { m.mutable_definition()->mutable_set_attribute()->set_values("degC"); }));
  EXPECT_FALSE(matters(
      [](auto& m) { m.mutable_definition()->mutable_set_attribute()->set_type(index_of(Type::int8)); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->mutable_set_attribute()->set_name("unit"); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_file(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->set_subject(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->set_of_group(false); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->set_remove_attribute("units"); }));
}

TEST(Fingerprints, OfAVariableLeaveOutItsAttributes) {
  const auto matters =
      changes_to(call_of(FileId{}, Variable{.name = "T", .type = Type::int8}), &wire::Call::mutable_define);
  EXPECT_FALSE(matters([](auto& m) {
    to_wire(Attribute{.name = "units"}, m.mutable_definition()->mutable_add_variable()->add_attributes());
  }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->mutable_add_variable()->set_name("U"); }));
  EXPECT_TRUE(matters(
      [](auto& m) { m.mutable_definition()->mutable_add_variable()->set_type(index_of(Type::int16)); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_definition()->mutable_add_variable()->add_dimensions(0); }));
  EXPECT_TRUE(matters(
      [](auto& m) { m.mutable_definition()->mutable_add_variable()->mutable_encoding()->add_chunks(1); }));
}

TEST(Fingerprints, OfDefinitionsAreTheSameWithoutTheCallAndAllDiffer) {
  const auto encoded = [](Encoding encoding) { return SetEncoding{.encoding = std::move(encoding)}; };
  const std::vector<Definition> definitions{
      AddGroup{"a"},
      AddGroup{"b"},
      Dimension{.name = "a"},
      Dimension{.name = "b"},
      Dimension{.name = "a", .length = 1},
      Dimension{.name = "a", .unlimited = true},
      Variable{.name = "a"},
      Variable{.name = "a", .dimensions = {DimensionId{0}, DimensionId{1}}},
      Variable{.name = "a", .dimensions = {DimensionId{1}, DimensionId{0}}},
      SetAttribute{.attribute = {.name = "a"}},
      RemoveAttribute{.name = "a"},
      RemoveAttribute{.owner = VariableId{0}, .name = "a"},
      encoded({}),
      encoded({.chunks = {0}}),
      encoded({.compression = deflate(1)}),
      encoded({.compression = deflate(2)}),
      encoded({.compression = zstd(1)}),
      encoded({.compression = {.codec = Codec::deflate, .level = 1, .shuffle = false}}),
      encoded({.keep_bits = 1}),
      SetEncoding{.variable = VariableId{1}},
      RenameDimension{.name = "a"},
      RenameDimension{.name = "b"},
      RenameDimension{.dimension = DimensionId{1}, .name = "a"},
      RenameVariable{.name = "a"},
      RenameVariable{.name = "b"},
      RenameVariable{.variable = VariableId{1}, .name = "a"}};
  std::set<std::uint64_t> seen;
  for (const Definition& definition : definitions) {
    EXPECT_EQ(fingerprint(FileId{3}, definition), fingerprint(call_of(FileId{3}, definition)));
    seen.insert(fingerprint(FileId{3}, definition));
  }
  EXPECT_EQ(seen.size(), definitions.size());
}

TEST(Fingerprints, OfWeightsCoverWhatIsStored) {
  const auto matters = changes_to({}, &wire::Call::mutable_load_weights);
  EXPECT_FALSE(matters([](auto& m) { m.set_path("/b.nc"); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_directory()->set_inode(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.set_for_totals(true); }));
  EXPECT_FALSE(matters([](auto& m) { m.add_sources(); }));
  EXPECT_TRUE(matters([](auto& m) { m.add_stored()->set_length(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_min_area(0.5); }));
}

TEST(Fingerprints, OfAnInspectionCoverWhatIsAsked) {
  const auto matters = changes_to({}, &wire::Call::mutable_inspect);
  EXPECT_FALSE(matters([](auto& m) { m.set_path("/b.nc"); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_directory()->set_inode(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_what(wire::Inspect::NEW_FILE); }));
}

TEST(Fingerprints, OfASeriesActionCoverWhatIsDone) {
  const auto matters = changes_to({}, &wire::Call::mutable_series_action);
  EXPECT_FALSE(matters([](auto& m) { m.set_path("/b.nc"); }));
  EXPECT_FALSE(matters([](auto& m) { m.mutable_directory()->set_inode(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.set_argument("*"); }));
  EXPECT_FALSE(matters([](auto& m) { m.add_variables("T"); }));
  EXPECT_FALSE(matters([](auto& m) { m.set_record(1); }));
  EXPECT_FALSE(matters([](auto& m) { m.set_umask(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_how(wire::SeriesAction::REMOVE); }));
}

TEST(Fingerprints, OfATransferLeaveOutItsNameAndFill) {
  const auto matters = changes_to(call_of(transfer_request(Type::int8, true)), &wire::Call::mutable_transfer);
  EXPECT_FALSE(matters([](auto& m) { m.set_name("T"); }));
  EXPECT_FALSE(matters([](auto& m) { m.set_fill("x"); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_file(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_variable(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_record(0); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_decomposition(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_type(index_of(Type::int16)); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_read_as(index_of(Type::int16)); }));
  EXPECT_TRUE(matters([](auto& m) { m.clear_read_as(); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_owner(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_weights(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.set_ahead(true); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_further()->Resize(2, 0); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_slab()->add_start(0); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_slab()->add_count(1); }));
  EXPECT_TRUE(matters([](auto& m) { m.mutable_slab()->add_stride(1); }));
}

TEST(Fingerprints, TellRecordsAndShapesApartAndNameTheirCall) {
  wire::Call call = call_of(transfer_request(Type::int8, true));
  EXPECT_EQ(kind_of(fingerprint(call)), "read");
  call.mutable_transfer()->set_record(0);
  EXPECT_TRUE(changes_to(call, &wire::Call::mutable_transfer)([](auto& m) { m.set_record(1); }));
  *call.mutable_decompose() = decompose_request({4, 6}, Rearranger::box);
  EXPECT_TRUE(changes_to(
      call, &wire::Call::mutable_decompose)([](auto& m) { m.mutable_shape()->SwapElements(0, 1); }));
  EXPECT_EQ(kind_of(fingerprint(call_of({}, wire::FileAction::CLOSE))), "close");
  EXPECT_EQ(kind_of(fingerprint(call_of(FileId{}, RemoveAttribute{}))), "remove_attribute");
}

}  // namespace
}  // namespace millrace::test
