#include <gtest/gtest.h>

#include "server/steps/shared_flushes.hpp"

namespace millrace::test {
namespace {

// A letter is a call: 'a' and 'b' sync two files, 'A' and 'B' do so in the background, 'c' closes the first
// file, 'w' writes, 'r' reads and 'o' opens. The result has '^' under each sync that leaves its flush.
std::string unflushed(const std::string& calls) {
  using How = proto::FileAction::How;
  const auto action = [](std::uint64_t file, How how, bool background) {
    return proto::FileAction{.file = proto::FileId{file}, .how = how, .background = background};
  };
  const std::map<char, proto::Request> requests{{'a', action(0, How::sync, false)},
                                                {'b', action(1, How::sync, false)},
                                                {'A', action(0, How::sync, true)},
                                                {'B', action(1, How::sync, true)},
                                                {'c', action(0, How::close, true)},
                                                {'w', proto::Transfer{}},
                                                {'o', proto::Open{}},
                                                {'r', proto::Transfer{.read_as = Type::int8}}};
  server::StepInput step;
  for (const char letter : calls) {
    step.items.emplace_back(
        server::StepCall{.number = step.items.size(),
                         .call = std::make_shared<proto::Call>(proto::Call{.request = requests.at(letter)})});
  }
  std::string marks(calls.size(), ' ');
  for (const std::uint64_t call : server::syncs_with_later_flush(step)) {
    marks[call] = '^';
  }
  return marks;
}

TEST(SharedFlushes, OnlyTheLastSyncOrCloseOfAFileFlushes) {
  EXPECT_EQ(unflushed("AwAwAw"), "^ ^   ");
  EXPECT_EQ(unflushed("AwAwc"), "^ ^  ");
  EXPECT_EQ(unflushed("abwabwab"), "^^ ^^   ");
}

TEST(SharedFlushes, BackgroundSyncsOfTwoFilesKeepTheirOrder) {
  EXPECT_EQ(unflushed("ABAB"), "    ");
  EXPECT_EQ(unflushed("AABBAA"), "^ ^ ^ ");
  EXPECT_EQ(unflushed("AbA"), "   ");
}

TEST(SharedFlushes, AReaderFindsWhatWasSyncedBeforeIt) {
  EXPECT_EQ(unflushed("aoaraa"), "    ^ ");
}

}  // namespace
}  // namespace millrace::test
