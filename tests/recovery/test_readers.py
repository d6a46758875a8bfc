"""What a reader sees of a file that others change, or that ends before its last variable."""
import os

import h5py
import numpy as np
from numpy.testing import assert_array_equal

import millrace
from harness import open_raw
from test_odd_files import FORMATS, Connected


class Changing(Connected):
    def open_reader(self, name):
        """It has read ahead all of three records."""
        self.cells = self.io.decomposition([4], np.arange(4))
        with self.io.create(self.path, name) as file:
            file.add_dimension("t", None)
            file.add_dimension("x", 4)
            file.add_variable("v", "f8", ["t", "x"])[:3] = np.ones((3, 4))
        reader = self.io.open(self.path)
        self.assert_reads(reader, [1])
        assert_array_equal(reader.variables["v"].get_all(), np.ones((3, 4)))
        reader.prefetch(self.cells, 1)
        return reader

    def assert_reads(self, reader, records):
        for record, value in enumerate(records):
            assert_array_equal(reader.variables["v"].read(self.cells, record=record), np.full(4, value))
        assert_array_equal(reader.variables["v"].get_all()[:len(records), 0], records)

    def test_the_server_writes_it_under_another_name(self):
        for name in FORMATS:
            for give_name in (os.link, os.rename):
                with self.open_reader(name) as reader:
                    give_name(self.path, self.directory / "other.nc")
                    with self.io.open(self.directory / "other.nc", "a") as writer:
                        writer.variables["v"][1:4] = np.full((3, 4), 2.0)
                    reader.check()
                    self.assert_reads(reader, [1, 2, 2, 2])
                os.remove(self.directory / "other.nc")

    def test_the_writer_adds_a_variable(self):
        for name in FORMATS:
            for how in ("check", "sync"):
                with self.open_reader(name) as reader, self.io.open(self.path, "a") as writer:
                    writer.add_variable("late", "i4", ["t"])[:4] = [5, 6, 7, 8]
                    writer.variables["v"][1:4] = np.full((3, 4), 2.0)
                    writer.attrs["step"] = 4
                    writer.sync()
                    getattr(reader, how)()
                    self.assert_reads(reader, [1, 2, 2, 2])
                    self.assertEqual((list(reader.variables["late"][:]), reader.attrs["step"]), ([5, 6, 7, 8], 4))

    def test_another_program_rewrites_and_adds_records(self):
        for name in FORMATS:
            with self.open_reader(name) as reader:
                with open_raw(self.path, "a") as file:
                    file["v"][1:4] = 3
                reader.check()
                self.assert_reads(reader, [1, 3, 3, 3])

    def test_a_reader_stays_with_its_file_when_another_takes_the_name(self):
        for name in FORMATS:
            with self.open_reader(name) as reader:
                os.rename(self.path, self.directory / "old.nc")
                with self.io.create(self.path, name) as file:
                    file.add_dimension("t", None)
                    file.add_dimension("x", 4)
                    file.add_variable("v", "f8", ["t", "x"])[:5] = np.zeros((5, 4))
                reader.check()
                self.assert_reads(reader, [1, 1, 1])

    def test_a_replacement_that_does_not_continue_the_file_is_an_error(self):
        with self.open_reader("cdf5") as reader:
            self.io.create(self.path).close()
            with self.assertRaisesRegex(millrace.Error, "was replaced"):
                reader.check()

    def test_other_definitions_in_the_same_file_are_an_error(self):
        with self.open_reader("netcdf4") as reader:
            with h5py.File(self.path, "a") as file:
                file.move("v", "w")
            with self.assertRaisesRegex(millrace.Error, "open it again"):
                reader.check()


class EndingEarly(Connected):
    def make(self, data_model, dimensions):
        """As PnetCDF leaves a file without fill, if its last variable was never written."""
        with open_raw(self.path, "w", format=data_model) as file:
            file.createDimension("t", None)
            file.createDimension("x", 1000)
            for name in ("first", "last"):
                file.createVariable(name, "f8", dimensions, fill_value=-1)[:] = np.ones([2, 1000][-len(dimensions):])
        os.truncate(self.path, self.path.stat().st_size - 8000)

    def test_only_a_read_past_its_end_fails(self):
        cells = self.io.decomposition([1000], np.arange(1000))
        for data_model in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"):
            for dimensions, record in ((["x"], None), (["t", "x"], 1)):
                self.make(data_model, dimensions)
                with self.io.open(self.path) as file:
                    assert_array_equal(file.variables["first"].read(cells, record=record), np.ones(1000))
                    self.assertTrue(np.all(file.variables["first"].get_all() == 1))
                    with self.assertRaisesRegex(millrace.Error, "its end was never written"):
                        file.variables["last"].read(cells, record=record)

    def test_appending_gives_the_rest_fill_and_not_zeros(self):
        self.make("NETCDF3_64BIT_OFFSET", ["t", "x"])
        with self.io.open(self.path, "a") as file:
            file.variables["last"][2] = np.full(1000, 3.0)
        with self.output() as file:
            assert_array_equal(file["last"][:], np.repeat([[1], [-1], [3]], 1000, axis=1))
