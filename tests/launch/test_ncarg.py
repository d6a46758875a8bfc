"""The netCDF files of Debian's libncarg-data come through `copy` unchanged.

Every tenth file goes into one format, taken in turn. With NCARG_ALL=1 every file goes into all four.
"""
import itertools
import os
import pathlib
import subprocess

import xarray

from harness import DATA_MODELS, CommandTest

DATA = pathlib.Path("/usr/share/ncarg/data")
ALL = bool(os.environ.get("NCARG_ALL"))
NEED_NETCDF4 = {"nc4uvt.nc", "MLS-Aura_L2GP-IWC_v02-21-c02_2007d210.he5"}  # they have groups


def netcdf_files():
    for path in sorted(path for path in DATA.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            if file.read(4).startswith((b"CDF", b"\x89HDF")):
                yield path


class RealFiles(CommandTest):
    server_flags = ["--aggregators", "2"]

    def test_all_come_through(self):
        self.assertTrue(DATA.is_dir(), "libncarg-data is not installed; tests/run.sh installs it")
        files = list(netcdf_files())
        self.assertGreater(len(files), 50)
        if not ALL:
            files = [path for number, path in enumerate(files) if number % 10 == 0 or path.name in NEED_NETCDF4]
        patterns = itertools.cycle(["block", "tile", "roundrobin"])
        for path, in_turn in zip(files, itertools.cycle(DATA_MODELS)):
            for format_name in DATA_MODELS if ALL or path.name in NEED_NETCDF4 else [in_turn]:
                with self.subTest(file=path.name, format=format_name):
                    self.check(path, format_name, next(patterns))

    def check(self, path, format_name, pattern):
        command = ["copy", path, "out.nc", "--format", format_name, "--clients", 3, "--decomp", pattern]
        if path.name in NEED_NETCDF4 and format_name != "netcdf4":
            self.refused(*command, saying="needs netcdf4")
            return
        self.millrace(*command)
        self.assert_same_file(path, "out.nc")
        self.assert_tools_accept(format_name)

    def assert_tools_accept(self, format_name):
        path = self.directory / "out.nc"
        for command in [["ncks", "-m", path]] + ([] if format_name == "netcdf4" else [["ncvalidator", path]]):
            result = subprocess.run(command, capture_output=True, check=False)
            self.assertEqual(result.returncode, 0, result.stdout[-1000:] + result.stderr)
        xarray.load_dataset(path, decode_cf=False)
