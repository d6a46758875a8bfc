"""Files that are changed again and again use their free space, and stay near the size that netCDF-C gives them."""

import shutil
import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Case, netcdf

MARK = b"millrace free 1\n"


class Reference:
    """netCDF-C behind the few calls of storage_worker's File that these tests make."""

    def __init__(self, path, mode):
        self.dataset = netcdf(path, mode)

    def dimensions(self, **lengths):
        for name, length in lengths.items():
            self.dataset.createDimension(name, length)

    def variable(self, name, kind, dimensions, chunks=None, compression=None):
        self.dataset.createVariable(name, str if kind == "string" else "f8", dimensions, chunksizes=chunks,
                                    zlib=compression is not None)

    def attribute(self, owner, name, value):
        self.dataset.setncattr(name, value)

    def put(self, name, values, start):
        self.dataset[name][start[0]:start[0] + 1] = values

    def ask(self, verb):
        getattr(self.dataset, verb)()


class Changes(Case):
    def setUp(self):
        super().setUp()
        self.values = self.numbers((200, 50)).round(2)
        with netcdf(self.path.with_name("other.nc"), "w") as d:
            d.createDimension("x", 1)
            d.createVariable("v", "f8", ["x"])
        self.others = [self.team.open(self.path.with_name("other.nc")) for _ in range(3)]  # as many as the pool holds
        for other in self.others:
            self.addCleanup(other.ask, "close")

    def define(self, f, attributes=1):
        f.dimensions(time=None, x=50)
        for name in ("a", "b"):
            f.variable(name, "double", ["time", "x"], chunks=[10, 50], compression="deflate")
        f.variable("plain", "double", ["time", "x"], chunks=[10, 50])
        f.variable("label", "string", ["time"])
        f.attribute("", "history", "made")
        for i in range(attributes):
            f.attribute("", f"note{i}", "a note")

    def add_history(self, f, step):
        f.attribute("", "history", "".join(f"{line:249}\n" for line in range(step + 1)))

    def add_record(self, f, step):
        for name in ("a", "b"):
            f.put(name, self.values[None, step], [step, 0])

    def add_string(self, f, step):
        f.put("label", np.array([f"record {step}"], object), [step])

    def add_everything(self, f, step):
        self.add_history(f, step)
        self.add_record(f, step)
        self.add_string(f, step)
        f.put("plain", self.values[None, step], [step, 0])

    def evict(self):
        for other in self.others:
            other.get("v", "double", [1])


class Sizes(Changes):
    aggregators = 1

    def compare(self, change, between, steps, attributes=1):
        theirs = self.path.with_name("theirs.nc")
        files = [self.team.create(self.path), Reference(theirs, "w")]
        for f in files:
            self.define(f, attributes)
        for step in range(steps):
            if between == "eviction":
                self.evict()
            else:
                for f in files:
                    f.ask(between)
            if between == "close":
                files = [self.team.open(self.path, append=True), Reference(theirs, "a")]
            for f in files:
                change(f, step)
        for f in files:
            f.ask("close")
        self.assertLessEqual(self.path.stat().st_size, 2 * theirs.stat().st_size)
        for path in (self.path, theirs):
            with netcdf(path, "a") as d:
                d["a"][steps] = 1
        self.check_same(self.path, theirs)

    def check_same(self, ours, theirs):
        with netcdf(ours) as found, netcdf(theirs) as expected:
            self.assertEqual(found.__dict__, expected.__dict__)
            for name in ("a", "b", "plain"):
                assert_array_equal(found[name][:], expected[name][:], name)
        with h5py.File(ours) as found, h5py.File(theirs) as expected:
            assert_array_equal(found["label"][:len(expected["label"])], expected["label"][:])

    def test_reopening_to_add_to_the_history(self):
        for attributes in (1, 20):  # HDF5 stores more than 8 in another way
            with self.subTest(attributes=attributes):
                self.compare(self.add_history, "close", 40 if attributes == 1 else 200, attributes)

    def test_other_repeated_changes(self):
        for between in ("close", "eviction", "sync"):
            for change in (self.add_record, self.add_string, self.add_history, self.add_everything):
                with self.subTest(change.__name__, between=between):
                    self.compare(change, between, 40, attributes=20)


class FreeList(Changes):
    aggregators = 2

    def append_records(self, steps):
        for step in steps:
            with self.team.open(self.path, append=True) as f:
                self.add_record(f, step)

    def check_records(self, path, count):
        with netcdf(path) as d:
            assert_array_equal([d["a"][:], d["b"][:]], [self.values[:count]] * 2)

    def begin(self):
        with self.team.create(self.path) as f:
            self.define(f)
        self.append_records(range(10))
        self.assertTrue(self.path.read_bytes().endswith(MARK))

    def test_other_programs_take_turns_with_us(self):
        self.begin()
        for step in range(10, 18, 4):
            with netcdf(self.path, "a") as d:
                d["a"][step] = d["b"][step] = self.values[step]
            self.append_records(range(step + 1, step + 4))
        self.check_records(self.path, 18)

    def test_opening_and_closing_changes_no_byte(self):
        self.begin()
        before = self.path.read_bytes()
        self.team.open(self.path, append=True).ask("close")
        self.assertEqual(self.path.read_bytes(), before)

    def test_a_damaged_list_is_ignored(self):
        self.begin()
        content = bytearray(self.path.read_bytes())
        gaps = int.from_bytes(content[-48:-40], "little")
        first = len(content) - 48 - 16 * gaps
        content[first:first + 8] = (48).to_bytes(8, "little")  # where the root group begins
        self.path.write_bytes(content)
        self.append_records(range(10, 13))
        self.check_records(self.path, 13)

    def test_recovery_leaves_no_list_that_frees_confirmed_space(self):
        self.begin()
        copy = self.path.with_name("killed.nc")
        with self.team.open(self.path, append=True) as f:
            for step in range(10, 14):
                self.add_record(f, step)
                self.evict()
            shutil.copy(self.path, copy)
            shutil.copy(f"{self.path}.journal", f"{copy}.journal")
        with self.team.open(copy, append=True) as f:
            f.variable("c", "double", ["time", "x"], chunks=[1, 5], compression="deflate")
            f.put("c", self.values[:10], [0, 0])
        self.check_records(copy, 10)


if __name__ == "__main__":
    unittest.main()
