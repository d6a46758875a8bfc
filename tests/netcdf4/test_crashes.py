"""What a sync or a close has confirmed is in a copy of the file that is taken between later calls."""

import shutil
import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Case, netcdf


class Crashes(Case):
    aggregators = 2

    def check_copy(self, expected):
        """The first records of each variable are those in `expected`."""
        with netcdf(shutil.copy(self.path, self.path.with_name("copy.nc"))) as d:
            for name, values in expected.items():
                assert_array_equal(d[name][:len(values)], values, name)

    def define(self, f, names, length, **encoding):
        f.dimensions(time=None, x=length)
        for name in names:
            f.variable(name, "double", ["time", "x"], **encoding)

    def append_and_check(self, values, store):
        """The file has three records. Adds the others, with a sync after every third."""
        confirmed = 3
        with self.team.open(self.path, append=True) as f:
            for record in range(3, 12):
                for name in values:
                    store(f, name, record)
                    self.check_copy({name: each[:confirmed] for name, each in values.items()})
                if record % 3 == 0:
                    f.ask("sync")
                    confirmed = record + 1
        self.check_copy(values)

    def test_records_that_share_a_compressed_chunk_with_new_ones(self):
        values = {name: self.numbers((12, 20)).round(digits) for digits, name in enumerate("abcd")}
        for store in (lambda f, name, record: f.write(name, values[name][record], record, shift=record),
                      lambda f, name, record: f.put(name, values[name][None, record], [record, 0])):
            with self.team.create(self.path) as f:
                self.define(f, values, 20, compression="deflate", chunks=[8, 20])
                for name in values:
                    f.put(name, values[name][:3])
            self.append_and_check(values, store)

    def test_files_and_filters_of_other_programs(self):
        values = {name: self.numbers((12, 20)).round(digits) for digits, name in enumerate("abc")}
        for options, filters in (({}, {"fletcher32": True}), ({"userblock_size": 512}, {}),
                                 ({"fs_strategy": "fsm", "fs_persist": True}, {})):
            with self.subTest(**options, **filters):
                with h5py.File(self.path, "w", **options) as h:
                    for name in values:
                        h.create_dataset(name, data=values[name][:3], maxshape=(None, 20), chunks=(8, 20),
                                         compression="gzip", **filters)
                self.append_and_check(values, lambda f, name, record: f.write(name, values[name][record], record))

    def test_a_flushed_chunk_that_keeps_its_size_is_not_rewritten_in_place(self):
        with self.team.create(self.path) as f:
            self.define(f, "v", 20, compression="deflate", chunks=[8, 20])
            f.write("v", np.ones(20), 0)
        with h5py.File(self.path) as h:
            before = h["v"].id.get_chunk_info(0)
        with self.team.open(self.path, append=True) as f:
            f.write("v", np.ones(20), 0)
        with h5py.File(self.path) as h:
            after = h["v"].id.get_chunk_info(0)
            assert_array_equal(h["v"], np.ones((1, 20)))
        self.assertEqual(after.size, before.size)
        self.assertGreaterEqual(abs(after.byte_offset - before.byte_offset), before.size)

    def test_the_space_of_merged_chunks_is_used_again(self):
        values = self.numbers((60, 500))
        for sync in (False, True):
            with self.team.create(self.path) as f:
                self.define(f, "ab", 500, compression="deflate", chunks=[10, 500])
                for record in range(60):
                    f.write("a b", values[record], record)
                    if sync:
                        f.ask("sync")
            self.check_copy({"a": values, "b": values})
            self.assertLess(self.path.stat().st_size, 1.4 * 2 * values.nbytes)

    def test_indexes_that_outgrow_the_metadata_cache(self):
        values = self.numbers((67, 4))
        for count in (900, 3600):  # the second have more metadata than is held back
            names = [f"v{i}" for i in range(count)]
            with self.team.create(self.path) as f:
                self.define(f, names, 4, chunks=[1, 4])
                f.write(" ".join(names), values[62], 62)
            with self.team.open(self.path, append=True) as f:
                for record in range(63, 67):  # a node of the index splits at 64 chunks
                    f.write(" ".join(names), values[record], record)
                with h5py.File(shutil.copy(self.path, self.path.with_name("copy.nc"))) as h:
                    for name in names[::10]:
                        assert_array_equal(h[name][62], values[62], name)
            with h5py.File(self.path) as h:
                for name in names[::10]:
                    assert_array_equal(h[name][62:], values[62:], name)


if __name__ == "__main__":
    unittest.main()
