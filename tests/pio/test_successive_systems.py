"""A model that makes an I/O system for each file, as CICE does."""
import json

import numpy as np
from pio_harness import BOX, NOCLOBBER, PNETCDF, ScriptTest, written

ENOENT, EACCES, EEXIST, EINVAL, EIO = 2, 13, -35, -36, -68
DEALT = np.arange(12).reshape(3, 4).T.tolist()
SWAPPED = [DEALT[0], DEALT[1], DEALT[3], DEALT[2]]  # the same on two ranks


class SuccessiveSystems(ScriptTest):
    def output(self, path, maps=DEALT, root=0, mode=0):
        return [f"init {root}", f"create {path} {PNETCDF} {mode}", "dim x 12", "var T 0", "enddef",
                f"map {self.map_file(maps)} {BOX} 12", "write 0 0", "free", "close", "finalize"]

    def assert_stored(self, path, maps=DEALT):
        self.assertEqual(self.values(path, "T"), written(maps, 12, 0).tolist())

    def start_script(self, *lines):
        return self.start_holding(self.script(*lines))

    def jobs(self):
        return json.loads(self.millrace("status", "--json").stdout)["jobs"]

    def test_one_job_and_each_different_map_once(self):
        for mode in "wait", "background":
            self.environment["MILLRACE_CLOSE"] = mode
            maps = [DEALT, DEALT, SWAPPED, DEALT, SWAPPED]
            lines = [line for number, each in enumerate(maps) for line in self.output(f"{mode}{number}.nc", each)]
            said = self.run_script(*lines, flags=["--jobs", 1, "--trace", "trace.json"]).stderr
            self.assertRegex(said, r"stored as 5 files.*\n  model +blocked for .*, the slowest of 4\n")
            events = json.loads((self.directory / "trace.json").read_text())["traceEvents"]
            self.assertEqual(sum(event["name"] == "decompose" and event["pid"] == 1 for event in events), 2)
            for number, each in enumerate(maps):
                self.assert_stored(f"{mode}{number}.nc", each)

    def test_other_ranks_or_another_root_get_another_job(self):
        halves = ["init 0 2", f"create half%.nc {PNETCDF} 0", "close", "finalize"]
        self.run_script(*self.output("a.nc"), *self.output("b.nc", root=1), *halves, *self.output("c.nc"))
        self.assertEqual(self.files(), ["a.nc", "b.nc", "c.nc", "half0.nc", "half1.nc"])
        self.assert_stored("b.nc")
        self.assert_stored("c.nc")

    def test_a_hundred_systems_at_once_have_one_job_for_each_first_io_task(self):
        server = self.serve()
        unfinished = [line for number in range(100) for line in self.output(f"{number}.nc", root=number % 4)[:-3]]
        model = self.start_script(*unfinished, "hold")
        self.assertEqual(len(self.jobs()), 4)
        self.finish(model)
        self.millrace("stop")
        self.finish(server)
        for number in range(100):
            self.assert_stored(f"{number}.nc")

    def test_a_model_beyond_the_limit_of_jobs_is_refused_on_every_rank(self):
        server = self.serve("--jobs", 1)
        running = self.start_script("init 0", "hold")
        refused = self.start_script(f"fails {EIO} init 0", "hold", *self.output("a.nc"))
        self.finish(running)
        self.finish(refused)
        self.millrace("stop")
        self.finish(server)
        self.assert_stored("a.nc")

    def test_the_summary_counts_successive_jobs(self):
        lines = [line for root in (0, 1, 0) for line in self.output("a.nc", root=root)]
        self.assertRegex(self.run_script(*lines).stderr, r"the slowest of 4, in 3 successive jobs")

    def test_a_model_whose_server_was_stopped_between_its_files_finds_the_next(self):
        server = self.serve()
        model = self.start_script(*self.output("a.nc"), "hold", *self.output("b.nc"))
        self.millrace("stop", "--grace", "0s")
        self.finish(server, status=1)
        self.assert_stored("a.nc")
        server = self.serve("--idle-timeout", "3s")
        self.finish(model)
        self.finish(server)
        self.assert_stored("b.nc")

    def test_a_path_that_cannot_be_created_fails_at_once_and_harms_no_other_file(self):
        (self.directory / "directory").mkdir()
        self.run_script(*self.output("a.nc"), "init 0", f"fails {ENOENT} create absent/a.nc {PNETCDF} 0",
                        f"fails {EINVAL} create directory {PNETCDF} 0", f"create open.nc {PNETCDF} 0",
                        f"fails {EACCES} create open.nc {PNETCDF} 0", "finalize", *self.output("b.nc"))
        self.assert_stored("b.nc")

    def test_noclobber_sees_a_file_that_is_still_closing(self):
        self.run_script(*self.output("a.nc", mode=NOCLOBBER), "init 0",
                        f"fails {EEXIST} create a.nc {PNETCDF} {NOCLOBBER}")
        self.assert_stored("a.nc")
