"""doctor, on this site as it is and with faults that the tests bring about."""
import re
import resource
import subprocess

from harness import MILLRACE, PATIENCE, CommandTest


class Doctor(CommandTest):
    def verdicts(self, *arguments, limits=(), status=0):
        def lower_limits():
            for which, value in limits:
                resource.setrlimit(which, (value, value))

        result = subprocess.run([MILLRACE, "doctor", *arguments], cwd=self.directory, env=self.environment, text=True,
                                capture_output=True, timeout=PATIENCE, check=False, preexec_fn=lower_limits)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.report = result.stdout
        return {subject.strip(): verdict for verdict, subject in re.findall(r"^(\w+) {2,}(.{15})", result.stdout, re.M)}

    def test_a_sound_site_passes_and_nothing_is_left(self):
        (self.directory / "run: ü").mkdir()
        verdicts = self.verdicts("run: ü")
        for subject in ["MPI", "libraries", "shared memory", "names", "flushed writes", "small writes",
                        "writer's lock"]:
            self.assertEqual(verdicts[subject], "ok", self.report)
        self.assertRegex(self.report, r"3 processes\n.*PnetCDF \d.*HDF5 \d.*ZeroMQ \d(.|\n)*stripes +\d+ .iB.*, from ")
        self.assertEqual(list((self.directory / "run: ü").iterdir()), [])

    def test_tight_limits_and_a_greedy_mpi_get_remedies(self):
        verdicts = self.verdicts("--staging", "1GiB", limits=[
            (resource.RLIMIT_NOFILE, 1024), (resource.RLIMIT_FSIZE, 2**29), (resource.RLIMIT_STACK, 2**28)])
        for subject, remedy in [("descriptors", "ulimit -Hn"), ("shared memory", "ulimit -f"),
                                ("MPI's memory", "OMPI_MCA_btl=^openib")]:
            self.assertEqual(verdicts[subject], "warning", self.report)
            self.assertIn(remedy, self.report)

    def test_what_keeps_it_from_running_is_named(self):
        self.refused("doctor", "missing", saying="'missing': No such file")
        self.refused("doctor", "--launcher", "false", saying="did not pass: 'false' ended with status 1")
        (self.directory / "hang.sh").write_text("exec sleep 600")
        self.refused("doctor", "--launcher", "sh hang.sh", "--storage-timeout", "10ms", saying="hangs")
        self.assertEqual(self.files(), ["hang.sh"])
