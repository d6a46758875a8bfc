"""A model with history, restarts and a pointer file, whose whole job is killed or whose disk fills."""
import contextlib
import os
import pathlib
import random
import signal
import subprocess
import time

import slow_storage
from harness import MILLRACE, PATIENCE, open_raw, until_ended, wait_for
from pio_harness import launch

SEEDS = int(os.environ.get("MILLRACE_TEST_SEEDS", 8))


def stop_with_descendants(pid):
    """Each is stopped before its children are listed, so none can start another."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        children = "".join(path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children"))
        return [pid] + [each for child in children.split() for each in stop_with_descendants(int(child))]
    return []


class KilledJobs(slow_storage.SlowStorageTest):
    def kill_campaign(self, dice):
        self.directory = self.new_directory()
        (self.directory / "restart").mkdir()
        for slow in dice.sample(["slow", "restart/slow"], dice.randint(1, 2)):
            (self.directory / slow).touch()
        job = self.start("run", "--aggregators", 2, "--", *launch(self.program, "campaign"))
        wait_for((self.directory / "pointer").exists, "the first pointer")
        time.sleep(dice.uniform(0, 0.5))  # the instant of the kill
        pids = stop_with_descendants(job.pid)
        self.assertGreaterEqual(len(pids), 9)
        with until_ended(pids):
            for pid in pids:
                os.kill(pid, signal.SIGKILL)

    def test_the_pointer_names_a_whole_restart_with_all_history_before_it(self):
        scratch = str(self.new_directory())  # killed processes leave their sockets and shared memory
        self.environment |= {"TMPDIR": scratch, "OMPI_MCA_btl_vader_backing_directory": scratch}
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                self.kill_campaign(random.Random(seed))
                step = int((self.directory / "pointer").read_text())
                self.assert_records(f"restart/{step}.nc", [7])
                newest = max(int(path.stem) for path in self.directory.glob("restart/*.nc"))
                for earlier in range(newest + 1):
                    self.assert_records(f"history{earlier}.nc", [7])
                with open_raw(self.directory / "synced.nc") as file:
                    self.assertEqual(file["T"][:newest + 1].tolist(), [[each] * 12 for each in range(newest + 1)])

    def test_the_pointer_keeps_its_content_when_the_disk_fills_during_the_restart(self):
        (self.directory / "restart").mkdir()
        (self.directory / "pointer").write_text("old")
        on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                         'mount -t tmpfs -o size=1m none restart && exec "$@"', "-"]
        if self.run_alone(*on_small_disk, "true").returncode != 0:
            self.skipTest("namespaces cannot be made here")
        result = subprocess.run([*on_small_disk, MILLRACE, "run", "--aggregators", "2", "--",
                                 *launch(self.program, "careless")], cwd=self.directory, env=self.environment,
                                input="\n", capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "open of 'pointer' is refused.*No space left on device")
        self.assertEqual((self.directory / "pointer").read_text(), "old")
