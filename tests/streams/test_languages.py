"""Streams from C, Fortran, C++ and Python, and the manual's examples."""
import os
import pathlib
import shutil
import sys
import textwrap
import unittest

import numpy as np
from harness import BINARY_DIR, open_raw
from pio_harness import OPEN_MPI
from stream_harness import StreamTest

ROOT = pathlib.Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "clientlib/examples/monthly_means"


class Languages(StreamTest):
    def check_model(self, program):
        self.write_streams("""
            file = "{case}.nc"
            every = "1 day"
            fields = ["T", { name = "daily", operation = "instant" }]""")
        self.assertEqual(self.tool(BINARY_DIR / program).splitlines(),
                         ["wanted 3", "0001-01-02 06:00:00", "wanted 7", "wanted 11", "wanted 15",
                          "0001-01-05 00:00:00"])
        with open_raw("demo.nc") as file:
            expected = np.arange(1.5, 16, 4)[:, None] + np.arange(6)
            expected[:, -1] = -99
            np.testing.assert_array_equal(file["T"][:], expected.reshape(4, 2, 3))
            self.assertEqual((file["T"].dimensions, file["T"].units, file["T"]._FillValue),
                             (("time", "lev", "ncol"), "K", -99))
            self.assertEqual(list(file["daily"][:, 0, 0]), [3, 7, 11, 15])
            self.assertEqual((file.title, file["time"].calendar, file["lev"].bounds),
                             ("bindings", "360_day", "lev_bnds"))
            self.assertEqual((file["mask"].dtype, file["mask"][:].tolist()), ("i4", [[1, 1, 1], [1, 1, 0]]))
            self.assertEqual((list(file["lev"][:]), file["lev_bnds"][:].tolist()), ([5, 15], [[0, 10], [10, 20]]))
            self.assertEqual(file["lev_bnds"].dimensions, ("lev", "nbnd"))

    def test_c(self):
        self.check_model("streams_c")

    @unittest.skipUnless(os.environ["FORTRAN"] == "ON", "the build has no Fortran")
    def test_fortran(self):
        self.check_model("streams_fortran")

    def test_the_examples_write_monthly_means(self):
        self.environment.update(OPEN_MPI)
        shutil.copy(EXAMPLE / "output.toml", ".")
        for command in [BINARY_DIR / "monthly_means"], [sys.executable, EXAMPLE / "model.py"]:
            self.tool(os.environ["MPIEXEC"], "-n", 2, *command)
            for name in "demo.h0.0001.nc", "demo.h0.0002.nc":
                self.assertEqual(self.stored(name, "T")[[0, 11]][:, [0, 199]].tolist(), [[295, 296], [629, 630]])
                self.assertEqual(self.stored(name, "Tmax")[1, 0], 338)
                os.remove(name)

    def test_the_manual_quotes_the_examples(self):
        manual = (ROOT / "docs/streams.md").read_text()
        self.assertIn((EXAMPLE / "output.toml").read_text(), manual)
        self.assertIn(textwrap.indent(manual.split("```python\n")[1].split("```")[0], "    "),
                      (EXAMPLE / "model.py").read_text())
