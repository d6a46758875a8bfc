"""netCDF-4 files of the classic model, as netCDF-C makes and reads them."""

import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Case, Refused, netcdf


class ClassicModel(Case):
    aggregators = 2

    def check_rules(self, f):
        for refused in (lambda: f.ask("group", name="g"), lambda: f.dimensions(second=None),
                        lambda: f.dimensions(long=2**32), lambda: f.variable("wide", "int64", ["x"]),
                        lambda: f.variable("words", "string", ["x"]), lambda: f.attribute("", "u", np.uint8([1])),
                        lambda: f.attribute("", "words", np.array(["a"], object))):
            self.assertRaisesRegex(Refused, "netcdf4", refused)
        self.assertRaisesRegex(Refused, "for itself", f.attribute, "", "_nc3_strict", np.int32([0]))

    def test_a_new_file_is_marked_and_may_be_compressed(self):
        values = self.numbers((30,))
        with self.team.create(self.path, format="netcdf4-classic") as f:
            f.dimensions(time=None, x=30)
            f.variable("v", "double", ["time", "x"], compression="deflate")
            self.check_rules(f)
            f.write("v", values, 0)
        with netcdf(self.path, "a") as d:
            self.assertEqual((d.data_model, d.ncattrs(), d["v"].filters()["zlib"]), ("NETCDF4_CLASSIC", [], True))
            d["v"][1] = values
            assert_array_equal(d["v"][:], [values] * 2)

    def make_with_netcdf(self):
        with netcdf(self.path, "w", format="NETCDF4_CLASSIC") as d:
            d.createDimension("time", None)
            d.createDimension("x", 3)

    def test_appending_keeps_the_mark_and_the_rules(self):
        self.make_with_netcdf()
        with self.team.open(self.path, append=True) as f:
            self.check_rules(f)
            f.variable("v", "int", ["x", "time"])  # netCDF-C allows this too
            f.attribute("", "history", "appended")
        with netcdf(self.path) as d:
            self.assertEqual((d.data_model, list(d.variables)), ("NETCDF4_CLASSIC", ["v"]))

    def test_a_marked_file_that_breaks_the_rules_is_plain_netcdf4(self):
        self.make_with_netcdf()
        with h5py.File(self.path, "a") as h:
            h.attrs["count"] = np.int64(3)
        with self.team.open(self.path, append=True) as f:
            f.attribute("", "count", np.int64([4]))
        with netcdf(self.path) as d:
            self.assertEqual(d.count, 4)


if __name__ == "__main__":
    unittest.main()
