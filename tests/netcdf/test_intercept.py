"""Programs that call netCDF-C, with and without `millrace run --intercept`. netCDF-C itself is the judge."""
import os
import pathlib
import re
import subprocess
import sys

from harness import PATIENCE, CommandTest, open_raw

PROGRAMS = pathlib.Path(os.environ["BINARY_DIR"])

WRITER = """
import os, sys, netCDF4
def write(path, value, format="NETCDF4", close=True):
    file = netCDF4.Dataset(path, "w", format=format)
    file.createDimension("x", 2000)
    file.createVariable("v", "f4", ["x"])[:] = value
    return file.close() if close else file
"""


def python(script):
    return sys.executable, "-c", WRITER + script


class InterceptTest(CommandTest):
    def intercept(self, *program, flags=(), status=0):
        return self.millrace("run", "--aggregators", 2, "--intercept", *flags, "--", *program, status=status)

    def assert_holds(self, path, value):
        with open_raw(self.directory / path) as file:
            self.assertEqual(set(file["v"][:]), {value})

    def use_faulty_storage(self, *faults):
        preload = f"env LD_PRELOAD={os.environ['FAULTY_STORAGE']}"
        self.environment["MILLRACE_LAUNCHER"] = f"{preload} {os.environ['MPIEXEC']}"
        for fault in faults:
            (self.directory / fault).touch()


class RandomPrograms(InterceptTest):
    def assert_as_without(self, result, seeds):
        plain = self.new_directory()
        expected = subprocess.run([PROGRAMS / "netcdf_random_calls", "0", str(seeds)], cwd=plain, check=True,
                                  capture_output=True, text=True, timeout=PATIENCE)
        for number, lines in enumerate(zip(expected.stdout.splitlines(), result.stdout.splitlines(), strict=True)):
            self.assertEqual(*lines, f"line {number + 1}")
        self.assertEqual(self.files(), sorted(path.name for path in plain.iterdir()))
        for name in self.files():
            with self.subTest(name):
                self.assert_same_file(plain / name, name)

    def test_they_get_the_same_statuses_answers_and_files(self):
        result = self.intercept(PROGRAMS / "netcdf_random_calls", 0, 48)
        self.assert_as_without(result, 48)
        self.assertGreater(int(re.search(r"served (\d+) files", result.stderr)[1]), 48)

    def test_a_relinked_one_needs_no_option(self):
        result = self.millrace("run", "--", PROGRAMS / "netcdf_relinked_calls", 0, 6)
        self.assert_as_without(result, 6)
        self.assertRegex(result.stderr, r"stored as \d+ files")


class Habits(InterceptTest):
    def test_a_program_without_netcdf_runs_as_before_and_the_summary_says_so(self):
        result = self.intercept("sh", "-c", "echo text > a && mv a b && cat b")
        self.assertEqual(result.stdout, "text\n")
        self.assertIn("no call that writes through netCDF-C reached Millrace", result.stderr)

    def test_each_rank_writes_a_file_of_its_own(self):
        script = "rank = int(os.environ.get('PMIX_RANK') or os.environ['PMI_RANK']); write(f'{rank}.nc', rank)"
        self.assertIn("served 3 files", self.intercept(os.environ["MPIEXEC"], "-n", 3, *python(script)).stderr)
        for rank in range(3):
            self.assert_holds(f"{rank}.nc", rank)

    def test_a_rule_by_path_compresses_a_classic_file(self):
        self.intercept(*python("write('a.nc', 1, 'NETCDF3_CLASSIC')"),
                       flags=["--file", '{match="*.nc", compression="deflate:1"}'])
        self.assert_holds("a.nc", 1)
        with open_raw(self.directory / "a.nc") as file:
            self.assertTrue(file["v"].filters()["zlib"])

    def test_a_file_is_handed_over_with_its_values_at_its_first_user_type(self):
        result = self.intercept(*python("""
file = write('a.nc', 3, close=False)
group = file.createGroup('g')
group.createVariable('e', group.createEnumType('u1', 'kind', {'a': 1, 'b': 255}), ['x'])[:] = 1
file.close()"""))
        self.assertIn("netCDF-C itself wrote 1 file with a user-defined type", result.stderr)
        self.assert_holds("a.nc", 3)
        with open_raw(self.directory / "a.nc") as file:
            self.assertEqual(set(file["g/e"][:]), {1})

    def test_a_second_handle_or_a_descriptor_sees_what_was_written(self):
        self.intercept(*python("""
first = write('a.nc', 4, 'NETCDF3_CLASSIC', close=False)
first.sync()
assert netCDF4.Dataset('a.nc')['v'][0] == 4
with open('b.nc', 'w+b') as held:
    write('b.nc', 5, 'NETCDF3_CLASSIC')
    assert held.read(3) == b'CDF'"""))

    def test_what_a_program_leaves_open_is_stored_unless_it_fails(self):
        leave = "import ctypes; file = write('a.nc', {}, close=False); ctypes.CDLL(None).exit({})"
        self.intercept(*python(leave.format(6, 0)))
        self.assert_holds("a.nc", 6)
        self.intercept(*python(leave.format(7, 3)), status=3)
        self.assert_holds("a.nc", 6)

    def test_a_forked_child_writes_by_itself(self):
        self.intercept(*python("""
write('parent.nc', 1)
if os.fork() == 0:
    write('child.nc', 2)
    os._exit(0)
assert os.wait()[1] == 0"""))
        self.assert_holds("child.nc", 2)

    def test_a_missing_directory_is_reported_by_the_call(self):
        self.assertIn("FileNotFoundError", self.intercept(*python("write('no/a.nc', 1, 'NETCDF3_CLASSIC')"), status=1).stderr)


class FaultyStorage(InterceptTest):
    """The C library's own functions pass the guard by."""

    def test_a_close_returns_while_storage_stalls_and_no_pointer_gets_ahead_of_it(self):
        self.use_faulty_storage("slow", "stall")
        self.intercept(*python("""
import ctypes
bare = ctypes.CDLL('libc.so.6')
write('restart.nc', 8)
assert bare.access(b'restart.nc', 0) != 0
bare.unlink(b'stall')
open('pointer', 'w').close()
assert bare.access(b'restart.nc', 0) == 0"""))
        self.assert_holds("restart.nc", 8)

    def test_after_a_failed_close_no_pointer_is_written(self):
        self.use_faulty_storage("fail-flush")
        result = self.intercept(*python("write('restart.nc', 8); open('pointer', 'w')"), status=1)
        self.assertIn("earlier output has failed", result.stderr)
        self.assertFalse({"pointer", "restart.nc"} & set(self.files()))
