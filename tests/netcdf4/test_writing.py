"""What we write, as netCDF-C and h5py see it."""

import unittest

import h5py
import netCDF4
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import TYPES, Case, netcdf

FILL = netCDF4.default_fillvals


def attributes(owner):
    return [(name, np.asarray(owner.getncattr(name)).tolist()) for name in owner.ncattrs()]


class DataModel(Case):
    def test_an_empty_file_is_valid(self):
        with self.team.create(self.path):
            pass
        with netcdf(self.path, "a") as d:
            self.assertEqual((d.data_model, d.variables, d.ncattrs()), ("NETCDF4", {}, []))

    def test_every_type_as_scalar_array_record_and_attribute(self):
        values = {kind: self.numbers((4, 5), kind) for kind in TYPES}
        with self.team.create(self.path) as f:
            f.dimensions(time=None, y=4, x=5)
            for kind, value in values.items():
                f.variable(f"{kind}0", kind, [])
                f.variable(f"{kind}1", kind, ["y", "x"])
                f.variable(f"{kind}2", kind, ["time", "y", "x"])
                f.attribute("", kind, value[0])
            for kind, value in values.items():
                f.put(f"{kind}0", value[0, 1:2].reshape(()))
                if kind == "string":
                    f.put("string1", value)
                    f.put("string2", value[None], [1, 0, 0])
                else:
                    f.write(f"{kind}1", value)
                    f.write(f"{kind}2", value, 1)
        with netcdf(self.path) as d:
            for kind, value in values.items():
                self.assertEqual(d[f"{kind}0"][...], value[0, 1])
                assert_array_equal(d[f"{kind}1"][:], value)
                assert_array_equal(d[f"{kind}2"][1], value)
                fill = "" if kind == "string" else np.array(FILL[TYPES[kind]], TYPES[kind])
                assert_array_equal(d[f"{kind}2"][0], np.full((4, 5), fill, value.dtype))
                assert_array_equal(d.getncattr(kind), value[0].tobytes().decode() if kind == "char" else value[0])
                self.assertEqual(d[f"{kind}1"].dtype, str if kind == "string" else value.dtype)

    def test_groups_and_several_unlimited_dimensions(self):
        first, second = self.numbers((3, 2)), self.numbers((3, 70))
        with self.team.create(self.path) as f:
            f.ask("group", name="a")
            f.ask("group", name="a/b")
            f.dimensions(**{"time": None, "a/x": 3, "a/b/probe": None})
            f.variable("a/b/v", "double", ["time", "a/x", "a/b/probe"])
            f.variable("idle", "int", ["time"])
            f.attribute("a/b", "title", "inner")
            f.write("a/b/v", first, 0)
            f.write("a/b/v", second, 1)
        with netcdf(self.path) as d:
            self.assertEqual((d["a/b/v"].dimensions, d["a/b"].title), (("time", "x", "probe"), "inner"))
            assert_array_equal(d["a/b/v"][:], [np.pad(first, [(0, 0), (0, 68)], constant_values=FILL["f8"]), second])
        with h5py.File(self.path) as h:
            assert_array_equal(h["idle"], [FILL["i4"]] * 2)

    def test_attributes_keep_their_order_through_changes(self):
        with self.team.create(self.path) as f:
            f.variable("v", "int", [])
            for owner in ("", "v"):
                for i in range(12):
                    f.attribute(owner, f"a{i}", np.int32([i]))
            f.ask("sync")
            for owner in ("", "v"):
                f.attribute(owner, "a1", np.int32([-1]))
                f.ask("remove", owner=owner, name="a2")
                f.attribute(owner, "a2", np.int32([2]))
                f.ask("remove", owner=owner, name="a3")
                f.attribute(owner, "a7", "x" * 100_000)
                f.attribute(owner, "empty", "")
                f.attribute(owner, "none", np.float32([]))
        expected = [("a0", 0), ("a1", -1), ("a4", 4), ("a5", 5), ("a6", 6), ("a7", "x" * 100_000), ("a8", 8),
                    ("a9", 9), ("a10", 10), ("a11", 11), ("a2", 2), ("empty", ""), ("none", [])]
        with netcdf(self.path) as d:
            self.assertEqual(attributes(d), expected)
            self.assertEqual(attributes(d["v"]), expected)

    def test_definitions_that_come_after_data(self):
        values = self.numbers((3,))
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=3)
            for name in ("refilled", "rechunked", "y", "v"):
                f.variable(name, "double", ["time", "x"])
            f.write("y v", values, 0)
            f.ask("sync")
            f.attribute("refilled", "_FillValue", np.float64([-9]))
            f.ask("encode", name="rechunked", chunks=[2, 2])
            f.dimensions(y=2)
            f.variable("x", "double", ["x"])
            f.variable("time", "double", ["time", "y"])
            f.write("x", values)
            f.write("rechunked y v", values, 1)
        with netcdf(self.path) as d:
            self.assertEqual(list(d.variables), ["refilled", "rechunked", "y", "v", "x", "time"])
            self.assertEqual(list(d.dimensions), ["time", "x", "y"])
            self.assertEqual((d["time"].dimensions, d["y"].dimensions), (("time", "y"), ("time", "x")))
            self.assertEqual(d["rechunked"].chunking(), [2, 2])
            assert_array_equal(d["refilled"][:], np.full((2, 3), -9))
            assert_array_equal(d["y"][:], [values, values])
        with h5py.File(self.path) as h:
            assert_array_equal(h["v"].dims[1][0], values)
            self.assertEqual(h["refilled"].fillvalue, -9)
            self.assertTrue(h5py.h5ds.is_attached(h["v"].id, h["x"].id, 1))

    def test_600_variables_share_a_coordinate(self):
        names = [f"v{i}" for i in range(600)]
        values = self.numbers((7,), "float")
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=7)
            f.variable("time", "double", ["time"])
            for i in range(8):
                f.attribute("time", f"a{i}", "text")
            for name in names:
                f.variable(name, "float", ["time", "x"])
            f.write(" ".join(names), values, 0)
        with netcdf(self.path) as d:
            self.assertEqual(list(d.variables)[1:], names)
            assert_array_equal([d[name][0] for name in names], [values] * 600)
        with h5py.File(self.path) as h:
            self.assertEqual([h[use[0]].name[1:] for use in h["time"].attrs["REFERENCE_LIST"]], names)

    def test_netcdf_c_appends_and_we_append_again(self):
        path = self.path.with_name("h 00:00:00 é.nc")
        values = self.numbers((3, 40))
        with self.team.create(path) as f:
            f.dimensions(time=None, x=40)
            f.variable("v", "double", ["time", "x"])
            f.write("v", values[0], 0)
        with netcdf(path, "a") as d:
            d["v"][1] = values[1]
            d.createVariable("w", "f8", ("time", "x"))[0] = values[0]
        with self.team.open(path, append=True) as f:
            f.write("v w", values[2], 2)
        with netcdf(path) as d:
            assert_array_equal(d["v"][:], values)
            assert_array_equal(d["w"][:], [values[0], [FILL["f8"]] * 40, values[2]])

    def test_files_and_datasets_are_evicted_unnoticed(self):
        values = self.numbers((3, 50))
        files = [self.team.create(self.path.with_name(f"{i}.nc")) for i in range(5)]
        for i, f in enumerate(files):
            f.dimensions(time=None, x=50)
            for name in "abcd":
                f.variable(name, "double", ["time", "x"], compression="deflate" if i % 2 else "none")
        for record in range(3):
            for f in files:
                f.write("a b c d", values[record], record)
        for i, f in enumerate(files):
            f.ask("close")
            with netcdf(self.path.with_name(f"{i}.nc")) as d:
                assert_array_equal([d[name][:] for name in "abcd"], [values] * 4)

    def test_random_shapes_chunks_and_rounds(self):
        for trial in range(25):
            shape = self.random.integers(1, 12, self.random.integers(1, 4)).tolist()
            encoding = {"compression": str(self.random.choice(["none", "none", "deflate:1", "deflate:6"]))}
            if trial % 3:
                encoding["chunks"] = [int(self.random.integers(1, n + 1)) for n in [3, *shape]]
            kind = str(self.random.choice(["byte", "short", "float", "double"]))
            values = self.numbers([4, *shape], kind)
            with self.subTest(shape=shape, **encoding):
                with self.team.create(self.path, stripe=int(self.random.choice([1, 64, 4096]))) as f:
                    f.dimensions(time=None, **{f"d{i}": n for i, n in enumerate(shape)})
                    f.variable("v", kind, ["time", *(f"d{i}" for i in range(len(shape)))], **encoding)
                    f.write("v", values[0], 3)
                    for record in self.random.permutation(4).tolist():
                        f.write("v", values[record], record, rounds=int(self.random.integers(1, 5)),
                                source=bool(trial % 2))
                    assert_array_equal(f.read("v", kind, shape, 3, rounds=2), values[3])
                with netcdf(self.path) as d:
                    assert_array_equal(d["v"][:], values)
                with self.team.open(self.path) as f:
                    assert_array_equal(f.read("v", kind, shape, 2, rounds=3), values[2])

    def test_strided_puts_and_gets(self):
        for encoding in ({}, {"chunks": [2, 3]}, {"compression": "deflate"}):
            expected = np.full((7, 9), FILL["f8"])
            expected[1::2, 2::3] = values = self.numbers((3, 3))
            with self.team.create(self.path) as f:
                f.dimensions(y=7, x=9)
                f.variable("v", "double", ["y", "x"], **encoding)
                f.put("v", values, [1, 2], [2, 3])
                assert_array_equal(f.get("v", "double", [2, 4], [1, 2], [4, 2]), expected[1::4, 2::2])
            with netcdf(self.path) as d:
                assert_array_equal(d["v"][:], expected)


class DataModelOnOneAggregator(DataModel):
    aggregators = 1


if __name__ == "__main__":
    unittest.main()
