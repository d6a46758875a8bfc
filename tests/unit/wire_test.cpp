// The codec, the checks of what is received, and the link.
#include <algorithm>
#include <array>
#include <deque>

#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "proto/net/reliable_link.hpp"
#include "proto/wire/streams.hpp"
#include "server/storage/hdf5/geometry/wire_catalog.hpp"
#include "tests/unit/invented_messages.hpp"
#include "tests/unit/property.hpp"

namespace millrace::test {
namespace {

using namespace proto;

Envelope decode_bytes(const std::string& bytes) {
  return decode_packet({Bytes::of(bytes)});
}

TEST(Codec, APacketKeepsItsMessagesAndTheirPayloads) {
  for_each_seed(400, [](Dice& dice) {
    Envelope sent{.messages = std::vector<Message>(dice.between(0, 4))};
    Inventor{dice}(sent.header);
    std::string bytes = encode_header(sent.header);
    Packet packet(1);
    for (Message& message : sent.messages) {
      message = invent_message(dice);
      bytes += encode(message);
      if (!message.payload.view.empty()) {
        packet.push_back(message.payload);
      }
    }
    packet.front() = Bytes::of(bytes);
    ASSERT_EQ(spelled(decode_packet(packet)), spelled(sent));
  });
}

template <class T, class Trip>
void expect_every_field_survives(Trip trip) {
  for_each_seed(100, [&](Dice& dice) {
    const T sent = invent<T>(dice);
    ASSERT_EQ(spelled(trip(sent)), spelled(sent));
  });
}

template <class T, class Wire>
void expect_every_field_survives() {
  expect_every_field_survives<T>(
      [](const T& sent) { return from_wire(parse<Wire>(encode(wire::make<Wire>(sent)))); });
}

TEST(Codec, EveryFieldOfEveryValueSurvives) {
  expect_every_field_survives<Error, wire::Error>();
  expect_every_field_survives<Range, wire::Range>();
  expect_every_field_survives<Slab, wire::Slab>();
  expect_every_field_survives<Segment, wire::Segment>();
  expect_every_field_survives<Encoding, wire::Encoding>();
  expect_every_field_survives<Position, wire::Position>();
  expect_every_field_survives<Progress, wire::Progress>();
  expect_every_field_survives<FileOptions, wire::FileOptions>();
  expect_every_field_survives<MissingValues, wire::MissingValues>();
  expect_every_field_survives<Definition, wire::Definition>();
}

TEST(Codec, EveryFieldOfAParcelsPiecesSurvives) {
  expect_every_field_survives<std::vector<Piece>>([](const auto& sent) {
    wire::Parcel parcel;
    for (const Piece& piece : sent) {
      add_piece(parcel, piece);
    }
    return pieces_of(parse<wire::Parcel>(encode(parcel)));
  });
}

TEST(Codec, EveryFieldOfEveryPayloadSurvives) {
  expect_every_field_survives<std::vector<Segment>>(
      [](const auto& sent) { return decode_map(encode(sent)); });
  expect_every_field_survives<std::vector<std::string>>(
      [](const auto& sent) { return decode_strings(encode(sent)); });
  expect_every_field_survives<std::vector<StreamDefinition>>(
      [](const auto& sent) { return decode_streams(encode(sent)); });
  expect_every_field_survives<WeightGrids>([](const auto& sent) { return decode_grids(encode(sent)); });
  expect_every_field_survives<std::vector<Group>>(
      [](const auto& sent) { return decode_schema(encode(Schema(Format::cdf1, sent, {}, {}))).groups(); });
}

TEST(Codec, EveryFieldOfACatalogSurvives) {
  using namespace server::hdf5;
  for_each_seed(100, [](Dice& dice) {
    Catalog sent;
    Inventor{dice}(sent);
    // A file that has just been opened lacks these.
    const auto forget_revisions = [](StoredAttributes& attributes) {
      attributes.revision = 0;
      std::ranges::for_each(attributes.outlines, [](AttributeOutline& each) { each.revision = 0; });
    };
    std::ranges::for_each(sent.groups, forget_revisions);
    for (StoredVariable& variable : sent.variables) {
      forget_revisions(variable.attributes);
      variable.confirmed_extent.clear();
    }
    for (StoredDimension& dimension : sent.dimensions) {
      dimension.stale = false;
      dimension.scale = static_cast<Scale>(index_of(dimension.scale) % 3);
    }
    ASSERT_EQ(spelled(from_wire(parse<wire::Catalog>(encode(wire::make<wire::Catalog>(sent))))),
              spelled(sent));
  });
}

TEST(Codec, NamesWhatIsWrongWithAValue) {
  const auto runs = [](const std::vector<std::uint64_t>& numbers) {
    wire::Segment segment;
    wire::to_wire(numbers, segment.mutable_runs());
    return [segment] { from_wire(segment); };
  };
  EXPECT_TRUE(refuses(runs({}), "either runs or offsets"));
  EXPECT_TRUE(refuses(runs({0, 1, 1, 1, 0}), "cut short"));
  EXPECT_TRUE(refuses(runs({0, 1, 1, 1ULL << 32U}), "too large"));
  const std::string map = encode(std::vector{Segment{.cells = Selection(std::vector{1U, 5U})}});
  for (std::size_t size = 1; size < map.size(); ++size) {
    EXPECT_TRUE(refuses([&] { decode_map(map.substr(0, size)); }, "cut short"));
  }
  EXPECT_TRUE(refuses([] { from_wire(wire::Definition()); }, "unknown kind"));
  EXPECT_TRUE(refuses([] { from_wire(wire::Error()); }, "enumeration"));
  EXPECT_TRUE(refuses([] { enum_of<Type>(256 + index_of(Type::int8)); }, "enumeration"));
  EXPECT_TRUE(refuses([] { decode_schema("\xff"); }, "malformed"));
}

// The list holds one string many times, so that the test does not need the memory.
TEST(Codec, RefusesAMessageOfTwoGibibytes) {
  std::string large(limits::value_bytes, 'x');
  wire::Strings message;
  for (int count = 0; count < 128; ++count) {
    message.mutable_values()->UnsafeArenaAddAllocated(&large);
  }
  EXPECT_TRUE(refuses([&] { encode(message, "the list"); }, "the list would take"));
  message.mutable_values()->UnsafeArenaExtractSubrange(0, message.values_size(), nullptr);
}

TEST(Codec, ASchemaSurvives) {
  Schema schema(Format::netcdf4);
  schema.apply(AddGroup{"ocean"});
  schema.apply(Dimension{.name = "time", .length = 0, .unlimited = true});
  schema.apply(Dimension{.name = "ocean/cell", .length = 7});
  schema.apply(Variable{.name = "ocean/T",
                        .type = Type::float32,
                        .dimensions = {DimensionId{0}, DimensionId{1}},
                        .encoding = {.chunks = {1, 7}, .compression = deflate(4), .keep_bits = 12}});
  schema.apply(
      SetAttribute{.owner = VariableId{0}, .attribute = {.name = "units", .type = Type::text, .bytes = "K"}});
  schema.apply(SetAttribute{
      .owner = GroupId{1},
      .attribute = {.name = "authors", .type = Type::string, .bytes = std::string("a\0b\0", 4)}});
  schema.note_write(VariableId{0}, 4, {7});
  const auto without_revisions = [](auto owners) {
    for (auto& owner : owners) {
      owner.revision = 0;
      std::ranges::for_each(owner.attributes, [](Attribute& each) { each.revision = 0; });
    }
    return owners;
  };
  const Schema copy = decode_schema(encode(schema));
  EXPECT_EQ(copy.format(), Format::netcdf4);
  EXPECT_EQ(spelled(copy.groups()), spelled(without_revisions(schema.groups())));
  EXPECT_EQ(spelled(copy.dimensions()), spelled(schema.dimensions()));
  EXPECT_EQ(spelled(copy.variables()), spelled(without_revisions(schema.variables())));
  EXPECT_EQ(copy.find_variable("ocean/T"), VariableId{0});
}

TEST(Codec, NamesWhatIsWrongWithAPacket) {
  EXPECT_TRUE(refuses([] { decode_packet({}); }, "no frames"));
  EXPECT_TRUE(refuses([] { decode_bytes("GET / HTTP/1.1\r\n"); }, "not a Millrace message"));
  EXPECT_TRUE(refuses([] { decode_bytes(""); }, "protocol version 0"));
  const std::string without_payload = encode_header({}) + encode(parcel_message(0, Bytes::of("left behind")));
  EXPECT_TRUE(refuses([&] { decode_bytes(without_payload); }, "payload is missing"));
}

void send_and_decode(const wire::Body& body) {
  decode_bytes(encode_header({}) + encode(Message{.body = body}));
}

void send_and_decode(const wire::Call& call) {
  wire::Body body;
  *body.mutable_calls()->add_calls() = call;
  send_and_decode(body);
}

// A message or a call that is accepted as it is, and refused after a change.
template <class T>
struct Sound {
  testing::AssertionResult is_refused(std::string_view reason, const std::function<void(T&)>& change) const {
    EXPECT_NO_THROW(send_and_decode(value));
    T changed = value;
    change(changed);
    return refuses([&] { send_and_decode(changed); }, reason);
  }

  T value;
};

// The largest number of a generated enumeration, which none of them uses.
template <class Enum>
constexpr auto unknown = static_cast<Enum>(INT32_MAX);

TEST(Checks, RefuseUnknownKinds) {
  const Sound<wire::Body> hello{hello_of(wire::Hello::HOME).body};
  EXPECT_TRUE(hello.is_refused("unknown kind", [](auto& m) { m.Clear(); }));
  EXPECT_TRUE(hello.is_refused("enumeration",
                               [](auto& m) { m.mutable_hello()->set_role(unknown<wire::Hello::Role>); }));
  EXPECT_TRUE(hello.is_refused("enumeration",
                               [](auto& m) { m.mutable_access()->set_kind(unknown<wire::Access::Kind>); }));
  EXPECT_TRUE(
      hello.is_refused("enumeration", [](auto& m) { m.mutable_access()->mutable_error()->set_code(99); }));
  EXPECT_TRUE(hello.is_refused("enumeration",
                               [](auto& m) { m.mutable_parcel()->set_kind(unknown<wire::Parcel::Kind>); }));
  const Sound<wire::Call> leave{leave_call(true)};
  EXPECT_TRUE(leave.is_refused("unknown call", [](auto& m) { m.Clear(); }));
  EXPECT_TRUE(leave.is_refused("enumeration", [](auto& m) { m.mutable_decompose()->set_rearranger(99); }));
}

TEST(Checks, RefuseAJobBeyondTheLimits) {
  const Sound<wire::Body> join{join_message(std::string(limits::name_bytes, 'j'), 3, limits::ranks).body};
  EXPECT_TRUE(join.is_refused("beyond the limits", [](auto& m) { m.mutable_join()->set_size(3); }));
  EXPECT_TRUE(
      join.is_refused("beyond the limits", [](auto& m) { m.mutable_join()->set_size(limits::ranks + 1); }));
  EXPECT_TRUE(
      join.is_refused("beyond the limits", [](auto& m) { *m.mutable_join()->mutable_name() += 'j'; }));
  EXPECT_TRUE(join.is_refused("enumeration", [](auto& m) { m.mutable_join()->set_closing(99); }));
  Sound<wire::Body> refusal;
  set_error(*refusal.value.mutable_registration(), Error(ErrorCode::connection, "no room"));
  EXPECT_TRUE(
      refusal.is_refused("without elements", [](auto& m) { m.mutable_registration()->clear_error(); }));
}

TEST(Checks, RefuseAPieceBeyondTheLimits) {
  Sound<wire::Body> parcel;
  add_piece(*parcel.value.mutable_parcel(),
            {.position = {.round = UINT32_MAX}, .segment = UINT32_MAX, .bytes = limits::piece_bytes});
  EXPECT_TRUE(parcel.is_refused("cut short", [](auto& m) { m.mutable_parcel()->add_pieces(0); }));
  for (const int number : {1, 3, 4}) {
    EXPECT_TRUE(parcel.is_refused("beyond the limit",
                                  [&](auto& m) { ++m.mutable_parcel()->mutable_pieces()->at(number); }));
  }
}

TEST(Checks, RefuseTimesBeyondTheLimits) {
  Sound<wire::Body> goodbye;
  for (std::uint64_t kind = 0; kind < limits::kinds_of_call; ++kind) {
    goodbye.value.mutable_goodbye()->mutable_of_job()->add_calls();
  }
  EXPECT_TRUE(
      goodbye.is_refused("times", [](auto& m) { m.mutable_goodbye()->mutable_of_job()->add_calls(); }));
  EXPECT_TRUE(goodbye.is_refused("times", [](auto& m) {
    m.mutable_goodbye()->mutable_of_program()->add_calls()->set_call(
        std::string(2 * limits::name_bytes + 1, 'c'));
  }));
}

TEST(Checks, RefuseMoreNamesThanTwoPathsHave) {
  constexpr int most = 2 * (limits::links + 1);
  Sound<wire::Body> wait;
  wait.value.mutable_await_closes()->mutable_names()->Resize(most, 0);
  EXPECT_TRUE(wait.is_refused("more names", [](auto& m) { m.mutable_await_closes()->add_names(0); }));
  Sound<wire::Call> open{create_call("/a.nc")};
  open.value.mutable_open()->mutable_names()->Resize(most, 0);
  EXPECT_TRUE(open.is_refused("more names", [](auto& m) { m.mutable_open()->add_names(0); }));
}

TEST(Checks, RefuseAPathThatNoFileCanHave) {
  const std::string longest(limits::path_bytes, '/');
  const Sound<wire::Call> open{create_call(longest)};
  Sound<wire::Call> rename;
  rename.value.mutable_series_action()->set_how(wire::SeriesAction::RENAME);
  rename.value.mutable_series_action()->set_path("/a.nc");
  rename.value.mutable_series_action()->set_argument("/b.nc");
  for (const std::string& path :
       {std::string(), std::string("relative.nc"), std::string("/a\0b", 4), longest + 'a'}) {
    EXPECT_TRUE(open.is_refused("a path", [&](auto& m) { m.mutable_open()->set_path(path); }));
    EXPECT_TRUE(open.is_refused("a path", [&](auto& m) { m.mutable_inspect()->set_path(path); }));
    EXPECT_TRUE(open.is_refused("a path", [&](auto& m) { m.mutable_load_weights()->set_path(path); }));
    EXPECT_TRUE(rename.is_refused("a path", [&](auto& m) { m.mutable_series_action()->set_path(path); }));
    EXPECT_TRUE(rename.is_refused("a path", [&](auto& m) { m.mutable_series_action()->set_argument(path); }));
  }
}

TEST(Checks, RefuseMalformedWorkOnFiles) {
  const Sound<wire::Call> open{create_call("/a.nc")};
  EXPECT_TRUE(open.is_refused("enumeration", [](auto& m) { m.mutable_open()->set_mode(99); }));
  EXPECT_TRUE(
      open.is_refused("enumeration", [](auto& m) { m.mutable_open()->mutable_options()->set_format(99); }));
  EXPECT_TRUE(open.is_refused("enumeration",
                              [](auto& m) { m.mutable_inspect()->set_what(unknown<wire::Inspect::What>); }));
  EXPECT_TRUE(open.is_refused(
      "enumeration", [](auto& m) { m.mutable_series_action()->set_how(unknown<wire::SeriesAction::How>); }));
  const Sound<wire::Call> define{attribute_call({}, "a", "12345")};
  EXPECT_TRUE(define.is_refused("within a value", [](auto& m) {
    m.mutable_define()->mutable_definition()->mutable_set_attribute()->set_type(index_of(Type::int32));
  }));
  const Sound<wire::Call> close{call_of({}, wire::FileAction::CLOSE, true)};
  EXPECT_TRUE(close.is_refused(
      "enumeration", [](auto& m) { m.mutable_file_action()->set_how(unknown<wire::FileAction::How>); }));
  for (const auto how : {wire::FileAction::CHECK, wire::FileAction::ABANDON}) {
    EXPECT_TRUE(close.is_refused("background", [&](auto& m) { m.mutable_file_action()->set_how(how); }));
  }
}

TEST(Checks, RefuseAMalformedTransfer) {
  const Sound<wire::Call> write{call_of(transfer_request(Type::float64, false))};
  EXPECT_TRUE(write.is_refused("fill value", [](auto& m) { m.mutable_transfer()->set_fill("short"); }));
  EXPECT_TRUE(write.is_refused("enumeration", [](auto& m) { m.mutable_transfer()->clear_type(); }));
  EXPECT_TRUE(write.is_refused("enumeration",
                               [](auto& m) { m.mutable_transfer()->set_type(index_of(Type::string)); }));
  EXPECT_TRUE(write.is_refused("enumeration",
                               [](auto& m) { m.mutable_transfer()->set_read_as(index_of(Type::string)); }));
  constexpr int most = 2 * (limits::records_per_read - 1);
  Sound<wire::Call> read{call_of(transfer_request(Type::float64, true))};
  read.value.mutable_transfer()->mutable_further()->Resize(most, 0);
  EXPECT_TRUE(read.is_refused("list of records", [](auto& m) { m.mutable_transfer()->clear_read_as(); }));
  EXPECT_TRUE(read.is_refused("list of records", [](auto& m) { m.mutable_transfer()->mutable_slab(); }));
  for (const int size : {1, most + 2}) {
    EXPECT_TRUE(read.is_refused("list of records",
                                [&](auto& m) { m.mutable_transfer()->mutable_further()->Resize(size, 0); }));
  }
}

TEST(Codec, ADamagedPacketIsDecodedOrRefused) {
  int refused = 0;
  for_each_seed(500, [&](Dice& dice) {
    Message message = invent_message(dice);
    message.payload = {};
    std::string bytes = encode_header({}) + encode(message);
    bytes[dice.below(bytes.size())] = dice.bytes(1)[0];
    bytes.resize(dice.one_in(4) ? dice.below(bytes.size()) : bytes.size());
    refused += refuses([&] { decode_bytes(bytes); }, "") ? 1 : 0;
  });
  EXPECT_GT(refused, 0);
}

// One end of a link. It sends numbered parcels, and checks those that it gets.
struct Speaker {
  static std::string payload_of(std::uint32_t number) {
    return std::string(number % 50 == 7 ? 300000 : (number + 1) % 3, static_cast<char>(number));
  }

  void say() {
    link.send(parcel_message(said, Bytes::of(payload_of(said))));
    ++said;
  }

  void flush() {
    for (Packet& packet : link.take_packets()) {
      wire.push_back(std::move(packet));
    }
  }

  void hear(Speaker& other, std::size_t which = 0) {
    const ReliableLink::Arrival arrival = link.receive(decode_packet(other.wire[which]));
    for (const Message& message : arrival.messages) {
      ASSERT_EQ(message.body.parcel().number(), heard);
      ASSERT_TRUE(message.payload.text() == payload_of(heard++));
    }
    for (const ReliableLink::Receipt& receipt : arrival.delivered) {
      ASSERT_EQ(receipt.had_payload, !payload_of(delivered++).empty());
    }
    ASSERT_LE(delivered, other.heard);
  }

  ReliableLink link;
  std::deque<Packet> wire;  // on their way to the other end
  std::uint32_t said = 0;
  std::uint32_t heard = 0;
  std::uint32_t delivered = 0;
};

// Loses nothing. Fails if the two never stop answering each other.
void exchange_until_quiet(std::array<Speaker, 2>& ends) {
  for (int turn = 0, quiet = 0; quiet < 2; ++turn) {
    ASSERT_LT(turn, 50);
    Speaker& from = ends[turn % 2];
    from.flush();
    quiet = from.wire.empty() ? quiet + 1 : 0;
    for (; !from.wire.empty(); from.wire.pop_front()) {
      ends[1 - turn % 2].hear(from);
    }
  }
}

// A packet from before a reconnect may be overtaken by later ones, or come as well as its copy. As in the
// product, only the end that dialled pings.
TEST(ReliableLink, DeliversEachMessageOnceAndInOrderWhateverIsLost) {
  for_each_seed(200, [](Dice& dice) {
    std::array<Speaker, 2> ends;
    for (int turns = dice.below(200); turns > 0; --turns) {
      const int side = dice.below(2);
      Speaker& from = ends[side];
      const int move = dice.below(20);
      if (move < 5) {
        from.say();
      } else if (move < 10) {
        from.flush();
      } else if (move == 10) {
        ends[0].link.ping();
      } else if (move == 11) {
        from.wire.resize(dice.below(from.wire.size() + 1));
      } else if (move == 12 && !from.wire.empty()) {
        ends[1 - side].hear(from, dice.below(from.wire.size()));
      } else if (!from.wire.empty()) {
        if (move != 13) {
          ends[1 - side].hear(from);
        }
        from.wire.pop_front();
      }
    }
    for (int pings = 0; pings < 2; ++pings) {
      ends[0].link.ping();
      exchange_until_quiet(ends);
    }
    for (const int side : {0, 1}) {
      ASSERT_EQ(ends[1 - side].heard, ends[side].said);
      ASSERT_EQ(ends[side].delivered, ends[side].said);
      ASSERT_TRUE(ends[side].link.settled());
    }
  });
}

TEST(ReliableLink, GathersSmallMessagesAndNeedsNoPingWithoutLoss) {
  std::array<Speaker, 2> ends;
  for (int count = 0; count < 20; ++count) {
    ends[0].say();
  }
  ends[0].flush();
  EXPECT_EQ(ends[0].wire.size(), 1U);
  EXPECT_FALSE(ends[0].link.settled());
  exchange_until_quiet(ends);
  EXPECT_EQ(ends[0].delivered, 20U);
}

TEST(ReliableLink, IsUnsettledWhileAnAnswerIsMissing) {
  std::array<Speaker, 2> ends;
  ends[0].say();
  ends[1].say();
  ends[1].link.take_packets();
  ends[0].flush();
  ends[1].hear(ends[0]);
  ends[1].flush();
  ends[0].hear(ends[1]);
  EXPECT_EQ(ends[0].delivered, 1U);
  EXPECT_FALSE(ends[0].link.settled());
}

TEST(ReliableLink, ConfirmingRepeatsALostAcknowledgementAndThenRests) {
  std::array<Speaker, 2> ends;
  ends[1].say();
  ends[1].flush();
  ends[0].hear(ends[1]);
  ends[1].wire.clear();
  ends[0].link.take_packets();
  ends[0].link.confirm();
  EXPECT_FALSE(ends[0].link.settled());
  exchange_until_quiet(ends);
  EXPECT_EQ(ends[1].delivered, 1U);
  ends[0].link.confirm();
  EXPECT_TRUE(ends[0].link.settled());
}

TEST(ReliableLink, DropsThePayloadsOfParcelsAndNoOthers) {
  ReliableLink link;
  const Bytes values = Bytes::of("values");
  link.send({.body = outcome_message({}, 0).body, .payload = Bytes::of("schema")});
  link.send(parcel_message(0, values));
  link.drop_values();
  EXPECT_EQ(values.owner.use_count(), 1);
  const Envelope sent = decode_packet(link.take_packets().at(0));
  EXPECT_EQ(sent.messages.at(0).payload.text(), "schema");
  EXPECT_EQ(sent.messages.at(1).payload.text(), "");
}

TEST(ReliableLink, EndsAtARefusalOrAFalseAcknowledgement) {
  EXPECT_TRUE(refuses([] { ReliableLink().receive(decode_packet(refusal("no room"))); }, "no room"));
  Envelope envelope;
  envelope.header.set_received(1);
  EXPECT_TRUE(refuses([&] { ReliableLink().receive(envelope); }, "never sent"));
}

}  // namespace
}  // namespace millrace::test
