"""Models whose server has slow storage, which they can also stall or break. See guarded_model.c."""
import os
import subprocess

import numpy as np
from harness import PATIENCE, open_raw
from pio_harness import ModelTest, launch

SMALL_MEMORY = "--memory", "16MiB"  # less than a long history takes


class SlowStorageTest(ModelTest):
    program = "pio_guarded_model_c"

    def setUp(self):
        super().setUp()
        self.preload = {"LD_PRELOAD": os.environ["FAULTY_STORAGE"]}
        self.environment["MILLRACE_LAUNCHER"] = f"env LD_PRELOAD={self.preload['LD_PRELOAD']} {os.environ['MPIEXEC']}"
        (self.directory / "slow").touch()

    def serve(self, *flags):
        environment, self.environment = self.environment, self.environment | self.preload
        server = super().serve(*flags)
        self.environment = environment | {"MILLRACE_CONTACT": self.environment["MILLRACE_CONTACT"]}
        return server

    def stop(self, server, status=0):
        server.terminate()
        return self.finish(server, status)

    def run_alone(self, *command):
        return subprocess.run(command, cwd=self.directory, env=self.environment, capture_output=True, text=True,
                              timeout=PATIENCE, check=False)

    def assert_records(self, path, values):
        with open_raw(self.directory / path) as file:
            stored = file["T"][...]
        self.assertEqual(len(stored), len(values), path)
        self.assertTrue((stored == np.array(values)[:, None]).all(), path)

    def assert_all_stored(self, pattern):
        paths = list(self.directory.glob(pattern))
        self.assertGreater(len(paths), 5)
        for path in paths:
            self.assert_records(path, [7])


class TheRule:
    """The model cannot tell that a close or a sync finishes in the background. For the models in C and in Fortran."""

    def test_a_change_of_any_file_and_the_start_of_a_program_wait(self):
        self.assertRegex(self.model("own_changes").stderr, "longest in .*its own ")
        self.assert_all_stored("change*.nc*")

    def test_a_look_at_the_file_waits_in_any_process(self):
        self.model("own_looks")
        self.assert_all_stored("look*.nc*")

    def test_other_systems_come_after_it(self):
        self.millrace("run", "--aggregators", 2, *SMALL_MEMORY, "--", *launch(self.program, "other_systems"))
        self.assert_records("history.nc", range(3))

    def test_the_server_finishes_it_for_a_killed_model_even_beyond_its_memory(self):
        server = self.serve(*SMALL_MEMORY, "--grace", 0)
        self.assertEqual(self.run_alone(*launch(self.program, "killed")).returncode % 128, 9)
        server.terminate()
        self.assertNotIn("history.nc", self.files())
        (self.directory / "stall").unlink()
        self.finish(server, status=1)
        self.assert_records("history.nc", range(3))

    def test_mpi_finalize_waits_and_pio_finalize_does_not(self):
        self.model("finalizing")
        self.assert_records("last.nc", [7])

    def test_after_a_failure_calls_and_changes_fail_and_so_does_the_model(self):
        server = self.serve()
        said = self.finish(self.start_holding("failing"), status=1)
        self.assertRegex(said, r"the model's open of 'new' is refused, because earlier output has failed: .*lost\.nc")
        self.assertRegex(said, r"millrace-pio: earlier output has failed: .*lost\.nc.*Input/output error")
        self.stop(server, status=1)
        self.assertEqual([name for name in self.files() if name.endswith(".nc") or name.startswith("new")], [])
        self.assertIn("old", self.files())
