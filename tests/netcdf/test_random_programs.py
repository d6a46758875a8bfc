"""Seeded random programs get the same statuses, answers and files with Millrace as without."""
import re
import subprocess

from harness import PATIENCE, definitions, exact, open_raw
from intercept_harness import PROGRAMS, InterceptTest, on_ranks

MPI_FOR_ANYONE = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
                  "OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}
# MPI-IO's data sieving rewrites the bytes between a rank's values, and so can undo another rank's independent put.
NO_SIEVING = {"PNETCDF_HINTS": "romio_ds_write=disable", "OMPI_MCA_fbtl_posix_write_datasieving": "0"}


def contents(group, keeps_order):
    """HDF5 moves an attribute to the end when it is replaced, and Millrace leaves it in its place."""
    found = definitions(group)
    if not keeps_order:
        found["attributes"].sort()
        for *_, attributes in found["variables"]:
            attributes.sort()
    return found, [exact(variable[...]) for variable in group.variables.values()], [
        contents(each, keeps_order) for each in group.groups.values()]


class RandomPrograms(InterceptTest):
    def assert_as_without(self, result, *program):
        plain = self.new_directory()
        environment = self.environment | MPI_FOR_ANYONE | NO_SIEVING
        expected = subprocess.run(list(map(str, program)), cwd=plain, env=environment, check=True, capture_output=True,
                                  text=True, timeout=PATIENCE)
        for number, lines in enumerate(zip(expected.stdout.splitlines(), result.stdout.splitlines(), strict=True)):
            self.assertEqual(*lines, f"line {number + 1}")
        self.assertEqual(self.files(), sorted(path.name for path in plain.iterdir()))
        for name in self.files():
            with open_raw(plain / name) as a, open_raw(self.directory / name) as b:
                self.assertEqual(a.data_model, b.data_model)
                is_classic = a.data_model.startswith("NETCDF3")
                self.assertTrue(contents(a, is_classic) == contents(b, is_classic), f"{name} differs")

    def assert_served_as_without(self, seeds, *program):
        result = self.intercept(*program, 0, seeds)
        self.assert_as_without(result, *program, 0, seeds)
        self.assertGreaterEqual(int(re.search(r"served (\d+) files", result.stderr)[1]), seeds)

    def test_one_writer(self):
        self.assert_served_as_without(60, PROGRAMS / "netcdf_random_calls")

    def test_ranks_that_share_a_file(self):
        self.assert_served_as_without(20, *on_ranks(3, PROGRAMS / "netcdf_parallel_calls"))

    def test_ranks_that_call_pnetcdf(self):
        self.environment["OMPI_MCA_io_ompio_priority"] = "1"  # ROMIO, where there is a choice, is many times faster
        self.assert_served_as_without(12, *on_ranks(3, PROGRAMS / "pnetcdf_calls"))

    def test_one_rank_that_calls_pnetcdf(self):
        self.assert_served_as_without(12, *on_ranks(1, PROGRAMS / "pnetcdf_calls"))

    def test_a_rule_gives_a_pnetcdf_program_netcdf4_that_it_can_open_again(self):
        program = on_ranks(2, PROGRAMS / "pnetcdf_calls", 0, 6)
        classic = self.intercept(*program).stdout
        expected = {}
        for name in self.files():
            with open_raw(self.directory / name) as file:
                expected[name] = contents(file, False)
        compressed = self.intercept(*program, flags=["--file", '{match="*.nc", compression="deflate:1"}']).stdout
        self.assertEqual(compressed, classic)
        for name in self.files():
            with open_raw(self.directory / name) as file:
                self.assertTrue(file.data_model.startswith("NETCDF4") and contents(file, False) == expected[name], name)

    def test_a_relinked_program_needs_no_option(self):
        result = self.millrace("run", "--", PROGRAMS / "netcdf_relinked_calls", 0, 6)
        self.assert_as_without(result, PROGRAMS / "netcdf_random_calls", 0, 6)
        self.assertRegex(result.stderr, r"stored as \d+ files")
