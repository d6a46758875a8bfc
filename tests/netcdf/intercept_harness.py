"""Programs that call netCDF-C, with and without `millrace run --intercept`. netCDF-C itself is the judge."""
import os
import pathlib
import sys

from harness import CommandTest, open_raw

PROGRAMS = pathlib.Path(os.environ["BINARY_DIR"])

WRITER = """
import ctypes, os, sys, netCDF4
bare = ctypes.CDLL("libc.so.6")  # its functions pass the guard by
rank = int(os.environ.get("PMIX_RANK") or os.environ.get("PMI_RANK") or 0)
def write(path, value, format="NETCDF4", close=True):
    file = netCDF4.Dataset(path, "w", format=format)
    file.createDimension("x", 2000)
    file.createVariable("v", "f4", ["x"])[:] = value
    return file.close() if close else file
"""


def on_ranks(ranks, *program):
    return os.environ["MPIEXEC"], "-n", ranks, *program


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
