#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "launch/cli/command.hpp"
#include "refusal.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;

class Settings : public testing::Test {
 protected:
  void SetUp() override { clear_environment(); }

  void TearDown() override {
    std::filesystem::remove(file_);
    clear_environment();
  }

  static void clear_environment() {
    unsetenv("MILLRACE_CONFIG");
    for (const Setting& setting : all_settings()) {
      unsetenv(setting.variable().c_str());
    }
  }

  std::string file_with(const std::string& text) const {
    std::ofstream(file_, std::ios::binary) << text;
    return file_;
  }

  // Returns what was printed as an error.
  std::string parse(std::vector<std::string> arguments) {
    const Command probe{.name = "probe", .scopes = scope::all, .execute = [&](const Invocation& invocation) {
                          seen_ = invocation.configuration;
                          return 0;
                        }};
    arguments.insert(arguments.begin(), probe.name);
    testing::internal::CaptureStderr();
    const int status = dispatch({probe}, arguments);
    std::string errors = testing::internal::GetCapturedStderr();
    EXPECT_EQ(status, errors.empty() ? 0 : 2);
    return errors;
  }

  Configuration seen_;

 private:
  std::string file_ = testing::TempDir() + "millrace-settings-" + std::to_string(getpid()) + ".toml";
};

TEST_F(Settings, FlagsBeatVariablesWhichBeatTheFile) {
  setenv("MILLRACE_CONFIG", file_with("memory = '1GiB'\njobs = 3\nopen-files = 5\n").c_str(), 1);
  setenv("MILLRACE_JOBS", "4", 1);
  setenv("MILLRACE_OPEN_FILES", "6", 1);
  ASSERT_EQ(parse({"--open-files", "7"}), "");
  EXPECT_EQ(seen_.server.memory, 1U << 30);
  EXPECT_EQ(seen_.server.jobs, 4U);
  EXPECT_EQ(seen_.server.storage.open_files, 7U);
}

TEST_F(Settings, ASwitchNeedsNoValueAndCanBeTurnedOffAgain) {
  const std::string file = file_with("verify = true");
  ASSERT_EQ(parse({"--encrypt", "--config", file}), "");
  EXPECT_TRUE(seen_.server.encrypt == true && seen_.server.storage.verify);
  ASSERT_EQ(parse({"--verify=false", "--config", file}), "");
  EXPECT_FALSE(seen_.server.encrypt.has_value() || seen_.server.storage.verify);
  EXPECT_NE(parse({"--verify=perhaps"}).find("neither true nor false"), std::string::npos);
}

TEST_F(Settings, EverySourceRefusesTheSameValuesInTheSameWords) {
  const std::vector<std::array<std::string, 4>> cases{
      {"memory", "MILLRACE_MEMORY", "lots", "'lots' is not a size"},
      {"memory", "MILLRACE_MEMORY", "1KiB", "below the minimum of 64 KiB"},
      {"aggregators", "MILLRACE_AGGREGATORS", "0", "not a whole number from 1"},
      {"join-timeout", "MILLRACE_JOIN_TIMEOUT", "0", "below the minimum of 1ms"},
      {"stripe-size", "MILLRACE_STRIPE_SIZE", "2GiB", "above the maximum"},
      {"transport", "MILLRACE_TRANSPORT", "pigeon", "choose from auto, ipc, tcp, shm"},
      {"hint", "MILLRACE_HINT", "cb_nodes", "not a hint such as"}};
  for (const auto& [name, variable, text, words] : cases) {
    const std::string by_flag = parse({"--" + name, text});
    const std::string by_file = parse({"--config", file_with("\n" + name + " = '" + text + "'")});
    setenv(variable.c_str(), text.c_str(), 1);
    const std::string by_variable = parse({});
    unsetenv(variable.c_str());
    EXPECT_NE(by_flag.find("--" + name + ": "), std::string::npos) << by_flag;
    EXPECT_NE(by_file.find("line 2: " + name + ": "), std::string::npos) << by_file;
    EXPECT_NE(by_variable.find(variable + ": "), std::string::npos) << by_variable;
    for (const std::string& message : {by_flag, by_file, by_variable}) {
      EXPECT_NE(message.find(words), std::string::npos) << message;
    }
  }
}

TEST_F(Settings, AFileAsWindowsSavesItReadsAsACleanOne) {
  const std::string text =
      "\xEF\xBB\xBF# ours\r\n\r\n\ttimeout\t=\t1.5\r\nmemory = 100000\r\n[hint]\r\ncb_nodes = 4\r\n";
  ASSERT_EQ(parse({"--config", file_with(text), "--hint", "a=b:c,d; e=f"}), "");
  EXPECT_EQ(seen_.server.timeout, 1500ms);
  EXPECT_EQ(seen_.server.memory, 100000U);
  const std::map<std::string, std::string> hints{{"a", "b:c,d"}, {"cb_nodes", "4"}, {"e", "f"}};
  EXPECT_EQ(seen_.server.storage.hints, hints);
}

TEST_F(Settings, AFileThatIsWrongIsRefusedWithItsLine) {
  const auto reading = [&](const std::string& text) {
    return [=, this] { apply_file(seen_, file_with(text)); };
  };
  EXPECT_TRUE(refused(reading("jobs = 1\nmemroy = 4"), "line 2: 'memroy' is not a setting"));
  EXPECT_TRUE(refused(reading("[server]\njobs = 1"), "line 1: 'server' is not a setting"));
  EXPECT_TRUE(refused(reading("\n\nmemory = 4MiB"), "line 3: this is not TOML"));
  EXPECT_TRUE(refused(reading("jobs = [1]"), "must be one string, number or boolean"));
  EXPECT_TRUE(refused(reading("[hint]\ncb_nodes = 4\nmemory = '1GiB'"), "'memory' is a setting"));
  EXPECT_TRUE(refused(reading(std::string(2U << 20, '#')), "larger than 1 MiB"));
  EXPECT_TRUE(refused([&] { apply_file(seen_, "no/such.toml"); }, "'no/such.toml': No such file"));
  EXPECT_TRUE(refused([&] { apply_file(seen_, testing::TempDir()); }, "Is a directory"));
}

}  // namespace
}  // namespace millrace::launch
