"""Values that storage assembles from a Pieces, as it needs them."""

import unittest

import h5py
from numpy.testing import assert_array_equal

from storage_worker import Case, netcdf

MIB = 1 << 20


class Sources(Case):
    scratch = 32 * MIB

    def check_assembled_once_in_parts(self, counts, values):
        self.assertEqual(counts["total"], values.nbytes)
        self.assertLessEqual(counts["largest"], MIB)

    def test_each_value_is_assembled_once_in_parts_that_fit_the_cache(self):
        values = self.numbers((21, 190, 200))
        encodings = {"plain": {}, "huge": {"chunks": [1, 21, 190, 200]}, "tiled": {"chunks": [2, 8, 64, 64]},
                     "packed": {"compression": "deflate:1"},
                     "packed_tiles": {"compression": "deflate:1", "chunks": [1, 8, 64, 64]}}
        with self.team.create(self.path) as f:
            f.dimensions(time=None, z=21, y=190, x=200)
            f.variable("fixed", "double", ["z", "y", "x"])
            self.check_assembled_once_in_parts(f.write("fixed", values), values)
            for name, encoding in encodings.items():
                f.variable(name, "double", ["time", "z", "y", "x"], **encoding)
                self.check_assembled_once_in_parts(f.write(name, values, 0, rounds=2), values)
        with netcdf(self.path) as d:
            assert_array_equal([d["fixed"][:], *(d[name][0] for name in encodings)], [values] * 6)

    def test_rounding_is_the_same_from_a_source_and_from_memory(self):
        values = self.numbers((300_001,), "float")
        expected = ((values.view("u4") + (1 << 15)) >> 16 << 16).view("f4")
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=values.size)
            for compression in ("none", "deflate"):
                f.variable(compression, "float", ["time", "x"], compression=compression, keep_bits=7)
            for record, source in enumerate((True, False)):
                f.write("none deflate", values, record, rounds=2, source=source)
        with netcdf(self.path) as d:
            assert_array_equal([*d["none"][:], *d["deflate"][:]], [expected] * 4)

    def test_variables_that_only_hdf5_can_store(self):
        values = self.numbers((500, 400))
        forms = {"swapped": {"dtype": ">f8"}, "checked": {"dtype": "f8", "fletcher32": True, "chunks": (64, 64)},
                 "unallocated": {"dtype": "f8"}}
        with h5py.File(self.path, "w") as h:
            for name, form in forms.items():
                h.create_dataset(name, values.shape, **form)
        with self.team.open(self.path, append=True) as f:
            for name in forms:
                self.check_assembled_once_in_parts(f.write(name, values), values)
        with h5py.File(self.path) as h:
            assert_array_equal([h[name] for name in forms], [values] * 3)

    def test_hundreds_of_small_variables_at_once(self):
        names = [f"v{i}" for i in range(300)]
        values = self.numbers((20, 1100), "float")
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=1100)
            for i, name in enumerate(names):
                f.variable(name, "float", ["time", "x"], compression="deflate" if i % 7 < 3 else "none")
            for record in range(20):
                f.write(" ".join(names[record % 2::2] if record < 18 else names), values[record], record)
        with netcdf(self.path) as d, self.team.open(self.path) as f:
            for i, name in enumerate(names):
                assert_array_equal(d[name][i % 2::2], values[i % 2::2])
            for record in (18, 19, 2, 3, 0, 17):
                for name in names[:14]:
                    assert_array_equal(f.read(name, "float", (1100,), record), d[name][record])


if __name__ == "__main__":
    unittest.main()
