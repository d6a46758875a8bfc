"""Closes and syncs in the background, from C."""
import json
import os
import unittest

import slow_storage
from harness import BINARY_DIR, open_raw
from pio_harness import launch


class C(slow_storage.TheRule, slow_storage.SlowStorageTest):
    def test_a_process_without_an_aggregator_on_its_node_asks_the_server(self):
        self.environment["MILLRACE_TRANSPORT"] = "tcp"
        self.model("own_looks")
        self.model("own_changes")
        self.assert_all_stored("*.nc*")

    def test_a_read_through_another_hard_link_waits(self):
        self.model("other_link")
        self.assert_records("second.nc", [7, 1])

    def test_no_rank_waits_for_a_close_that_it_has_yet_to_make(self):
        self.model("late_rank")
        self.assert_records("late.nc", [7])

    def test_a_job_of_another_program_opens_the_finished_file(self):
        server = self.serve(*slow_storage.SMALL_MEMORY)
        model = self.start_holding("other_program")
        self.millrace("copy", "history.nc", self.temporary / "copy.nc")
        self.finish(model)
        self.stop(server)
        self.assert_records(self.temporary / "copy.nc", range(3))

    def test_reopening_waits_for_nothing_and_still_sees_what_other_programs_add(self):
        server = self.serve()
        model = self.start_holding("reopening")
        for name in "classic.nc", "netcdf4.nc":
            with open_raw(self.directory / name, "a") as file:
                file["T"][3] = 3
        self.finish(model)
        self.stop(server)
        self.assert_records("first.nc", [7, 1])
        self.assert_records("classic.nc", range(5))
        self.assert_records("netcdf4.nc", range(5))

    def test_a_rename_waits_until_the_server_has_reopened_the_file(self):
        self.model("renaming_after_reopening")
        self.assert_records("moved.nc", [7])
        self.assert_records("other.nc", [7])

    def test_the_close_of_a_file_that_was_renamed_waits(self):
        self.model("renaming_while_open")
        self.assert_records("moved.nc", [7])

    def test_reopening_sees_what_another_system_has_closed_since(self):
        self.model("replaced_by_other_system")
        self.assert_records("shared.nc", range(4))

    def test_a_failure_outlives_the_models_jobs(self):
        server = self.serve()
        self.finish(self.start_holding("failing_between_jobs"), status=1)
        self.assertNotIn("new", self.files())
        self.stop(server, status=1)

    def test_exit_waits_and_its_status_tells_of_a_failure(self):
        server = self.serve()
        self.assertEqual(self.run_alone(BINARY_DIR / self.program, "exiting").returncode, 0)
        self.assert_records("last.nc", [7])
        (self.directory / "last.nc").unlink()
        (self.directory / "fail-flush").touch()
        result = self.run_alone(BINARY_DIR / self.program, "exiting")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"not all output was stored: .*last\.nc")
        self.stop(server, status=1)

    def test_no_later_file_is_published_after_a_failure_and_the_next_run_is_not_affected(self):
        (self.directory / "restart").mkdir()
        server = self.serve()
        self.assertEqual(self.run_alone(*launch(self.program, "failing_unheard")).returncode, 1)
        self.assertEqual(list(self.directory.rglob("*.nc")), [])
        (self.directory / "fail-flush").unlink()
        self.assertEqual(self.run_alone(*launch(self.program, "late_rank")).returncode, 0)
        self.assertRegex(self.stop(server, status=1), r"same\.nc' is not stored, because earlier output has failed")

    def kill_server_during(self, scenario):
        self.environment["TMPDIR"] = str(self.new_directory())  # a killed server leaves its socket
        server = self.serve()
        (self.directory / "restart").mkdir()
        (self.directory / "restart/stall").touch()
        (self.directory / "pointer").write_text("old")
        model = self.start_holding(scenario)
        server.kill()
        self.assertIn("the server is gone", self.finish(model, status=1))
        self.assertEqual((self.directory / "pointer").read_text(), "old")

    def test_the_death_of_the_server_fails_the_close(self):
        self.kill_server_during("careless")

    def test_it_does_so_too_for_a_process_without_a_job_or_an_aggregator_on_its_node(self):
        self.environment.update(MILLRACE_TRANSPORT="tcp", MILLRACE_TIMEOUT="5s")
        self.kill_server_during("careless_outsider")

    def test_a_directory_that_is_named_like_those_of_mpi_is_guarded(self):
        self.directory /= "ompi.gnu"
        self.directory.mkdir()
        self.kill_server_during("careless_outsider")

    def test_threads_use_files_meanwhile(self):
        self.model("threads")
        self.assert_records("threads2.nc", [7])

    @unittest.skipIf("TSAN_OPTIONS" in os.environ, "TSan cannot follow threads that a forked child starts")
    def test_a_forked_child_waits_too(self):
        self.model("forked_child")
        self.assert_records("second.nc", [7])

    def test_closes_wait_if_the_setting_says_so(self):
        self.millrace("run", "--close", "wait", "--", *launch(self.program, "waiting"))
        self.assert_records("stored.nc", [7])

    def test_closes_wait_if_the_guard_sees_nothing_and_the_summary_says_why(self):
        self.program = "pio_unguarded_model"
        self.assertRegex(self.model("waiting").stderr, "closes +waited, because .* loaded after the C library")

    def test_closes_wait_if_the_launch_has_other_executables(self):
        part = "-n", 2, BINARY_DIR / self.program, "waiting_apart"
        result = self.millrace("run", "--", os.environ["MPIEXEC"], "-n", 1, *part[2:], ":", *part)
        self.assertIn("waited, because the launch has other executables", result.stderr)

    def test_closes_wait_if_nothing_tells_which_processes_are_the_models(self):
        nameless = "env", "-u", "OMPI_COMM_WORLD_RANK", "PMI_RANK=0", "PMI_SIZE=1", BINARY_DIR / self.program
        result = self.millrace("run", "--", os.environ["MPIEXEC"], "-n", 4, *nameless, "waiting")
        self.assertIn("waited, because the launcher does not tell", result.stderr)

    def test_syncs_that_pile_up_share_a_flush(self):
        self.millrace("run", "--trace", "trace.json", "--", *launch(self.program, "piled_syncs"))
        events = json.loads((self.directory / "trace.json").read_text())["traceEvents"]
        self.assertIn(sum(event["name"] == "flush" for event in events), range(2, 6))
        self.assert_records("synced.nc", range(100))
