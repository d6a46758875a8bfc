"""Maps and history files like E3SM's. They are generated, unless E3SM_DATA names a directory of E3SM-IO's own files.

Each case is written in one format, read back by `bench`, and copied into the other. With E3SM_ALL=1 it also goes the
other way, with both rearrangers.
"""
import itertools
import os
import pathlib
import subprocess
import tempfile

import numpy as np

from e3sm_inputs import TEXT_MAPS, generate
from harness import CommandTest, attributes, fill_of, open_raw, ramp

REAL_DATA = os.environ.get("E3SM_DATA")
ALL = bool(os.environ.get("E3SM_ALL"))


def held_cells(path):
    """For each map's shape, which cells some rank holds."""
    masks = {}
    with open_raw(path) as file:
        for number in range(1, len(file.dimensions["num_decomp"]) + 1):
            mask = np.zeros(np.atleast_1d(file.getncattr(f"D{number}.dims")), bool)
            mask.flat[file[f"D{number}.raw_offsets"][:] - 1] = True
            masks[mask.shape] = mask
    return masks


class E3sm(CommandTest):
    server_flags = ["--aggregators", "3"]

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if REAL_DATA:
            cls.data = pathlib.Path(REAL_DATA).resolve(strict=True)
        else:
            directory = tempfile.TemporaryDirectory()
            cls.addClassCleanup(directory.cleanup)
            cls.data = pathlib.Path(directory.name)
            generate(cls.data)

    def test_the_atmospheres_text_map(self):
        for format_name, rearranger in itertools.product(["cdf5", "netcdf4"], ["box", "subset"]):
            with self.subTest(format=format_name, rearranger=rearranger):
                result = self.bench("--decomp", self.data / TEXT_MAPS["D3"], "--vars", 63,
                                    "--frames", 1, "--format", format_name, "--rearranger", rearranger)
                self.assertEqual(result["clients"], 16)
                self.assert_ramp((72, 866), variables=63, frames=1)

    def test_the_atmospheres_maps_are_the_same_in_every_form(self):
        for label, text in TEXT_MAPS.items():
            self.millrace("decomp", self.data / text, "out.nc")
            self.millrace("decomp", self.data / f"map_f_case_16p.nc:{label}", "out.dat")
            rows = (self.directory / "out.dat").read_text().splitlines()[3::2]
            with self.output() as file:  # E3SM-IO's files have no skipped slots
                self.assertEqual([sorted(row[row >= 0] + 1) for row in file["map"][:]],
                                 [sorted(map(int, row.split())) for row in rows])

    def test_the_atmosphere_case(self):
        self.check_case("f", variables=414, formats=("cdf5", "netcdf4"))

    def test_the_land_case(self):
        self.check_case("i", variables=560, formats=("netcdf4", "cdf5"))

    def check_case(self, case, variables, formats):
        self.write_and_copy(case, variables, formats, ["--read"])
        if ALL:
            for rearranger in ("box", "subset"):
                self.write_and_copy(case, variables, formats[::-1], ["--rearranger", rearranger, "--read"])

    def write_and_copy(self, case, variables, formats, flags):
        maps, header = self.data / f"map_{case}_case_16p.nc", self.data / f"{case}_case_h0.cdl"
        subprocess.run(["ncgen", "-k", "cdf5", "-o", self.directory / "template.nc", header], check=True)
        self.bench("--like", "template.nc", "--decomp", maps, "--frames", 1, "--format", formats[0], *flags)
        masks = held_cells(maps)
        with open_raw(self.directory / "template.nc") as template, self.output() as file:
            self.assertEqual(len(file.variables), variables)
            for number, (name, variable) in enumerate(file.variables.items()):
                self.assertEqual(attributes(variable), attributes(template[name]))
                if variable.dtype != "S1":
                    shape = variable.shape[1:] if variable.dimensions[:1] == ("time",) else variable.shape
                    expected = np.where(masks.get(shape, True), ramp(shape, number, 0), fill_of(variable))
                    np.testing.assert_array_equal(variable[...].reshape(shape), expected.astype(variable.dtype), name)
        self.millrace("copy", "out.nc", "copy.nc", "--decomp", maps, "--format", formats[1])
        self.assert_same_file("out.nc", "copy.nc")
