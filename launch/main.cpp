#include <exception>

#include "launch/cli/command.hpp"
#include "launch/supervise/signals.hpp"
#include "proto/base/printable.hpp"

int main(int argc, char** argv) {
  using namespace millrace::launch;
  try {
    return dispatch({run_command(), serve_command(), status_command(), stop_command(), bench_command(),
                     copy_command(), recover_command(), streams_command(), decomp_command(), plan_command(),
                     doctor_command(), examine_command()},
                    {argv + 1, argv + argc});
  } catch (const Interrupted& interrupted) {
    millrace::proto::print_message(interrupted.what());
    return status_after_signal(interrupted.signal());
  } catch (const std::exception& error) {
    millrace::proto::print_message(error.what());
    return 1;
  }
}
