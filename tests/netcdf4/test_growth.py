"""Whoever makes a variable grow finds fill values in what was not written, also after records were removed."""

import shutil
import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Case, netcdf

FILL = 9.969209968386869e36


def grown(path, name, by=3):
    """The variable after h5py has made each of its unlimited dimensions longer in a copy of the file."""
    copy = shutil.copy(path, path.with_name("grown.nc"))
    with h5py.File(copy, "a") as h:
        h[name].resize([length + (by if most is None else 0) for length, most in zip(h[name].shape, h[name].maxshape)])
        return h[name][...]


def padded(values, shape):
    return np.pad(values, [(0, more - less) for less, more in zip(values.shape, shape)], constant_values=FILL)


class Growth(Case):
    def check_grown(self, path, name, values):
        found = grown(path, name)
        assert_array_equal(found, padded(values, found.shape), name)

    def test_netcdf_appends_part_of_a_later_record(self):
        for width, encoding in ((20, {}), (3000, {}), (300_000, {}), (3000, {"chunks": [4, 700]}),
                                (20, {"compression": "deflate"})):
            for end in ("sync", "close"):
                with self.subTest(width=width, end=end, **encoding):
                    values = self.numbers((width,))
                    f = self.team.create(self.path, publish=True)
                    f.dimensions(time=None, x=width)
                    f.variable("T", "double", ["time", "x"], **encoding)
                    f.write("T", values, 0, rounds=2)
                    f.ask(end)
                    with netcdf(shutil.copy(self.path, self.path.with_name("copy.nc")), "a") as d:
                        d["T"][2, :10] = 1
                        expected = padded(values[None], (3, width))
                        expected[2, :10] = 1
                        assert_array_equal(d["T"][:], expected)
                    if end == "sync":
                        f.ask("close")

    def test_every_dataset_has_the_ordinary_fill_time(self):
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=5, more=None)
            for name, dimensions in {"scalar": [], "fixed": ["x"], "series": ["time"], "inner": ["x", "more"]}.items():
                f.variable(name, "double", dimensions)
        with h5py.File(self.path) as h:
            self.assertEqual({each.id.get_create_plist().get_fill_time() for each in h.values()},
                             {h5py.h5d.FILL_TIME_IFSET})
            assert_array_equal(h["fixed"], [FILL] * 5)

    def test_puts_and_gets_in_any_order_with_two_unlimited_dimensions(self):
        expected = np.full((9, 7, 9), FILL)
        f = self.team.create(self.path)
        f.dimensions(time=None, x=7, more=None)
        f.variable("v", "double", ["time", "x", "more"], chunks=[4, 3, 4])
        for step in range(40):
            start, count, stride = self.random.integers([[0], [1], [1]], [[5], [3], [3]], (3, 3)).tolist()
            stride = stride if step % 4 == 0 else [1, 1, 1]
            values = self.numbers(count)
            f.put("v", values, start, stride)
            expected[tuple(slice(a, a + n * s, s) for a, n, s in zip(start, count, stride))] = values
            if step % 7 == 0:
                reached = [a + n for a, n in zip(start, count)]
                assert_array_equal(f.get("v", "double", reached), expected[tuple(map(slice, reached))])
            if step == 20:
                f.ask("close")
                f = self.team.open(self.path, append=True)
        f.ask("close")
        found = grown(self.path, "v", by=9)
        assert_array_equal(found, padded(expected, found.shape))

    def make_without_fill(self, maker):
        """`v` has one record, and `inner` has an unlimited second dimension of length 1."""
        if maker == "nofill":
            with netcdf(self.path, "w") as d:
                d.set_fill_off()
                for name, length in (("time", None), ("x", 6), ("more", None)):
                    d.createDimension(name, length)
                d.createVariable("v", "f8", ["time", "x"], chunksizes=[4, 6])[0] = 1
                d.createVariable("inner", "f8", ["x", "more"], chunksizes=[6, 4])[:, 0] = 1
            return
        with h5py.File(self.path, "w", track_order=True) as h:
            for name, shape, most, chunks in (("v", (1, 6), (None, 6), (4, 6)), ("inner", (6, 1), (6, None), (6, 4))):
                properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                properties.set_chunk(chunks)
                properties.set_fill_value(np.array(FILL))
                properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
                properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
                space = h5py.h5s.create_simple(shape, tuple(each or h5py.h5s.UNLIMITED for each in most))
                h5py.h5d.create(h.id, name.encode(), h5py.h5t.IEEE_F64LE, space, properties)
                h[name][...] = 1

    def test_we_fill_what_we_skip_in_a_dataset_that_is_never_filled(self):
        for maker in ("nofill", "allocated early"):
            with self.subTest(maker):
                self.make_without_fill(maker)
                with self.team.open(self.path, append=True) as f:
                    f.put("v", np.float64([[2]]), [6, 0])
                    f.put("inner", np.float64([[2]]), [0, 6])
                expected = padded(np.ones((1, 6)), (7, 6))
                expected[6, 0] = 2
                with netcdf(self.path) as d:
                    assert_array_equal(d["v"][:], expected)
                    assert_array_equal(d["inner"][:], expected.T)

    def evict(self):
        for other in [self.team.create(self.path.with_name(f"other{i}.nc")) for i in range(3)]:
            other.ask("close")

    def recovered_copy(self):
        """What `recover` makes of the file if the server is killed now."""
        copy = self.path.with_name("killed.nc")
        shutil.copy(self.path, copy)
        shutil.copy(f"{self.path}.journal", f"{copy}.journal")
        self.team.ask("recover", path=str(copy))
        return copy

    def test_removed_records_stay_away(self):
        encodings = {"small": {}, "tiled": {"chunks": [8, 7]}, "put": {}, "strided": {},
                     "packed": {"compression": "deflate"}}
        values = self.numbers((6, 20))
        for evicted in (False, True):
            with self.team.create(self.path, publish=True) as f:
                f.dimensions(time=None, x=20, wide=5000, more=None)
                for name, encoding in encodings.items():
                    f.variable(name, "double", ["time", "x"], **encoding)
                f.variable("large", "double", ["time", "wide"], chunks=[8, 5000])
                f.variable("inner", "double", ["x", "more"])
                for record in range(6):
                    f.write("small tiled packed", values[record], record, shift=record)
                    f.write("large", np.tile(values[record], 250), record, shift=record)
                    f.put("put", values[None, record], [record, 0])
                    for first in (0, 1):
                        f.put("strided", values[None, record, first::2], [record, first], [1, 2])
                    f.put("inner", values[record, :, None], [0, record])
                    if record in (1, 3):
                        f.ask("sync")
                if evicted:
                    self.evict()
                copy = self.recovered_copy()
            expected = {"large": np.tile(values[:4], 250), "inner": values[:4].T} | dict.fromkeys(encodings, values[:4])
            for name, kept in expected.items():
                with self.subTest(name, evicted=evicted):
                    self.check_grown(copy, name, kept)

    def test_removed_records_stay_away_in_the_files_of_other_programs(self):
        kinds = {"native": "<f8", "swapped": ">f8"}
        with h5py.File(self.path, "w") as h:
            for name, kind in kinds.items():
                h.create_dataset(name, data=np.ones((1, 20), kind), maxshape=(None, 20), chunks=(8, 20), fillvalue=FILL)
            h.create_dataset("text", data=np.array([b"kept"]), maxshape=(None,), chunks=(8,))
        with self.team.open(self.path, append=True) as f:
            f.write("native swapped", self.numbers((20,)), 1)
            f.put("text", np.array(["gone"], object), [1])
            copy = self.recovered_copy()
        for name in kinds:
            self.check_grown(copy, name, np.ones((1, 20)))
        assert_array_equal(grown(copy, "text", by=1), [b"kept", b""])

    def test_the_journal_holds_only_what_is_overwritten_of_large_records(self):
        values = self.numbers((100_000,))
        for encoding, most in (({}, 10_000), ({"chunks": [8, 100_000]}, values.nbytes + 10_000)):
            with self.team.create(self.path, publish=True) as f:
                f.dimensions(time=None, x=values.size)
                f.variable("v", "double", ["time", "x"], **encoding)
                for record in range(3):
                    f.ask("sync")
                    f.write("v", values, record)
                self.assertLess(self.path.with_name("out.nc.journal").stat().st_size, 2 * most)
                self.check_grown(self.recovered_copy(), "v", np.array([values] * 2))


if __name__ == "__main__":
    unittest.main()
