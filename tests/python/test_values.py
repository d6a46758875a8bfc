"""What Python's values become in a file, and what a file's become in Python."""
import datetime
import pickle
import tracemalloc

import netCDF4
import numpy as np
import xarray
from numpy.testing import assert_array_equal

import millrace
from harness import ServerTest

NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


class Values(ServerTest):
    def setUp(self):
        super().setUp()
        self.io = self.enterContext(millrace.connect())
        self.file = self.io.create(self.path, "netcdf4")
        for name, length in {"time": None, "y": 2, "x": 3}.items():
            self.file.add_dimension(name, length)
        self.cells = self.io.decomposition((2, 3), millrace.Box((0, 0), (2, 3)))
        self.ramp = np.arange(6).reshape(2, 3)

    def judge(self):
        self.file.close()
        return super().judge()

    def test_every_number_type_keeps_its_extremes(self):
        written = {}
        for name in NUMBERS:
            limits = (np.finfo if name[0] == "f" else np.iinfo)(name)
            written[name] = np.array([[limits.min, 0, 1], [2, 3, limits.max]], name)
            variable = self.file.add_variable(name, name, ("y", "x"))
            variable.write(self.cells, written[name])
            assert_array_equal(variable.read(self.cells), written[name], strict=True)
            self.assertEqual(variable.fill_value, np.dtype(name).type(netCDF4.default_fillvals[name]))
        judge = self.judge()
        for name in NUMBERS:
            assert_array_equal(judge[name][:], written[name], strict=True)

    def test_any_layout_of_an_array_gives_the_same_values(self):
        padded = np.pad(self.ramp, 1)
        unaligned = np.frombuffer(b"\0" + self.ramp.astype("f8").tobytes(), "f8", offset=1)
        forms = [self.ramp.tolist(), self.ramp.ravel(), np.asfortranarray(self.ramp), padded[1:-1, 1:-1], unaligned,
                 self.ramp.astype(">f4"), self.ramp.astype("f2"), self.ramp.astype(np.longlong),
                 xarray.DataArray(self.ramp), np.ma.array(self.ramp)]
        variable = self.file.add_variable("v", ">i2", ("time", "y", "x"))
        for record, form in enumerate(forms):
            variable.write(self.cells, form, np.int8(record))
        variable.write(self.cells, self.ramp > 2, len(forms))
        assert_array_equal(self.judge()["v"][:], [self.ramp] * len(forms) + [self.ramp > 2])

    def test_a_contiguous_array_is_not_copied(self):
        values = np.arange(2**20, dtype="f4")
        cells = self.io.decomposition(values.size, millrace.Box(0, values.size))
        variable = self.file.add_variable("v", "f8", self.file.add_dimension("n", values.size))
        out = np.zeros_like(values)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        variable.write(cells, values)
        self.assertIs(variable.read(cells, out=out), out)
        self.assertLess(tracemalloc.get_traced_memory()[1], values.nbytes / 10)
        variable.write(cells, values[::-1])
        self.assertGreaterEqual(tracemalloc.get_traced_memory()[1], values.nbytes)
        assert_array_equal(out, values)

    def test_masked_elements_become_the_fill_value_between_any_types(self):
        mask = self.ramp % 2 == 1
        cases = [(held, stored, None) for held in NUMBERS for stored in NUMBERS]
        cases += [("f8", "f4", 1e20), ("f4", "f8", 1e20), ("i4", "f4", np.nan), ("f8", "f4", np.nan), ("u1", "i4", -1)]
        for number, (held, stored, fill) in enumerate(cases):
            values = np.ma.array(self.ramp.astype(held), mask=mask)
            values.data[0, 1] = (np.finfo if held[0] == "f" else np.iinfo)(held).max  # hidden, so no range error
            variable = self.file.add_variable(f"v{number}", stored, ("y", "x"), fill_value=fill)
            variable.put(values) if number % 2 else variable.write(self.cells, values)
            self.assertNotEqual(values.data[0, 1], 1)
        judge = self.judge()
        for number, (held, stored, fill) in enumerate(cases):
            marker = np.array(netCDF4.default_fillvals[stored] if fill is None else fill, stored)
            assert_array_equal(judge[f"v{number}"][:], np.where(mask, marker, self.ramp.astype(stored)), strict=True)

    def test_reading_masks_fill_values_on_request(self):
        mask = self.ramp == 4
        for name, fill in {"big": 1e20, "nan": np.nan}.items():
            variable = self.file.add_variable(name, "f8", ("y", "x"), fill_value=fill)
            variable.write(self.cells, np.ma.array(self.ramp, mask=mask))
            self.assertNotIsInstance(variable.read(self.cells), np.ma.MaskedArray)
            for values in (variable.read(self.cells, masked=True), variable.get(dtype="f4", masked=True),
                           variable.read(self.cells, out=np.ma.masked_all((2, 3), "f4"))):
                assert_array_equal(values.mask, mask)
                assert_array_equal(values.compressed(), [0, 1, 2, 3, 5])

    def test_halos_and_skipped_elements(self):
        variable = self.file.add_variable("v", "i4", ("y", "x"), fill_value=-9)
        tile = self.io.decomposition((2, 3), millrace.Box((0, 0), (2, 3), halo=(1, 0), halo_after=(0, 2)))
        self.assertEqual((tile.shape, tile.local_shape, tile.local_size), ((2, 3), (3, 5), 15))
        variable.write(tile, np.pad(self.ramp, ((1, 0), (0, 2)), constant_values=77))
        assert_array_equal(variable.read(tile), np.pad(self.ramp, ((1, 0), (0, 2)), constant_values=-9))
        out = np.full((3, 10), 8.0)
        variable.read(tile, out=out[:, ::2])
        assert_array_equal(out[:, ::2], np.pad(self.ramp, ((1, 0), (0, 2)), constant_values=8))
        assert_array_equal(out[:, 1::2], 8)

        for indices, expected in [([5, -1, 0], [5, -9, 0]), (np.ma.array([4, 1], "u2", mask=[0, 1]), [4, -9]), ([], []),
                                  (range(2, 4), [2, 3]), (np.array([[0, 1], [4, 5]]).T, [[0, 4], [1, 5]]),
                                  ([millrace.Box((1, 1), (1, 2)), millrace.Box((0, 0), (1, 1))], [4, 5, 0])]:
            assert_array_equal(variable.read(self.io.decomposition((2, 3), indices, rearranger="subset")), expected)
        assert_array_equal(self.judge()["v"][:], self.ramp)

    def test_slabs(self):
        time = self.file.add_variable("time", "f8", "time")
        time.put([0.5], start=(0,))
        time.put_all(2.5, start=2)
        grid = self.file.add_variable("grid", "i4", ("time", "y", "x"), fill_value=-1)
        grid.put_all(self.ramp.ravel())
        grid.put([7, 8], start=(1, 1, 0), stride=(1, 1, 2))
        grid.put(9, (2, 0, 1), (1, 1, 1))
        scalar = self.file.add_variable("scalar", "i2")
        scalar.put(3)
        assert_array_equal(grid.get_all((1, 1, 0), stride=(1, 1, 2), dtype="f4"), np.float32([[[7, 8]], [[-1, -1]]]),
                           strict=True)
        self.assertEqual((scalar.get().shape, scalar[()], grid.shape), ((), 3, (3, 2, 3)))
        judge = self.judge()
        assert_array_equal(judge["time"][:], [0.5, netCDF4.default_fillvals["f8"], 2.5])
        assert_array_equal(judge["grid"][:], [self.ramp, [[-1] * 3, [7, -1, 8]], [[-1, 9, -1], [-1] * 3]])

    def test_indexing_follows_numpy(self):
        variable = self.file.add_variable("v", "i4", ("time", "y", "x"), fill_value=-1)
        expected = np.arange(24).reshape(4, 2, 3)
        variable[:] = expected[:2]
        variable[2] = expected[2]
        variable[3:] = expected[3:]
        keys = np.s_[0, -1, 1:, :-1, ::2, 9:, 1:99, (1, 1, 1), (..., 2), (0, ..., slice(1, None)), (), ..., 3:1]
        for number, key in enumerate(keys):
            assert_array_equal(variable[key], expected[key])
            if key != slice(1, 99):
                variable[key] = expected[key] = 100 + number
        variable[0, 0] = np.ma.array([1, 2, 3], mask=[0, 1, 0])
        variable[0, 1, 0] = np.ma.masked
        expected[0, 0], expected[0, 1, 0] = [1, -1, 3], -1
        assert_array_equal(list(variable), expected)
        assert_array_equal(np.asarray(variable), expected)
        for key in np.s_[4, -5, (0, 0, 0, 0)]:
            self.assertRaises(IndexError, variable.__getitem__, key)
        for key in np.s_[::-1, [0, 1], True, None, 0.5]:
            self.assertRaises(millrace.Error, variable.__getitem__, key)
        assert_array_equal(self.judge()["v"][:], expected)

    def test_text_and_strings(self):
        self.file.add_dimension("letters", 6)
        cities = self.file.add_variable("cities", str, ("y", "x"))
        cities.put([["Oslo", "Lima", ""], ["Åre", "東京", "x"]])
        cities[1, 2] = "Quito"
        rows = self.file.add_variable("rows", "S1", ("x", "letters"))
        rows.put(["one", "two", "three"])
        rows.put("Åre", start=(0, 0))
        rows[1] = b"2"
        dates = self.file.add_variable("dates", "S1", ("time", "letters"))
        dates.put(np.array(["jan", "feb"]))
        dates[2] = "mar"
        title = self.file.add_variable("title", "S1", "letters")
        title.put("run")
        self.assertEqual(cities.get().tolist(), [["Oslo", "Lima", ""], ["Åre", "東京", "Quito"]])
        self.assertEqual(rows.get(dtype=str).tolist(), ["Åre", "2", "three"])
        self.assertEqual((title.get(dtype=str)[()], title[:3].tobytes()), ("run", b"run"))
        with self.refused("BOUNDS", "7 bytes"):
            title.put("seventy")
        judge = self.judge()
        self.assertEqual(judge["cities"][1].tolist(), ["Åre", "東京", "Quito"])
        self.assertEqual(judge["rows"][:].tobytes().decode(), "Åre\0\0" + "2\0\0\0\0\0" + "three\0")
        self.assertEqual(netCDF4.chartostring(judge["dates"][:]).tolist(), ["jan", "feb", "mar"])

    def test_attributes(self):
        given = {"text": "°C", "empty": "", "small": 3, "large": 2**40, "real": 0.1, "short": np.int16(-2),
                 "flag": True, "pair": [1.5, 2], "floats": np.float32([1, 2]), "strings": ["a", "β"],
                 "wide": np.int64(1)}
        stored = given | {"small": np.int32(3), "flag": np.int8(1)}
        attrs = self.file.add_group("a/b").attrs
        attrs.update(given, gone=1)
        del attrs["gone"]
        self.file.attrs["latin1"] = b"\xb0C"
        self.assertEqual(self.file.attrs["latin1"].encode(errors="surrogateescape"), b"\xb0C")
        self.assertEqual((list(attrs), list(self.file.groups)), (list(given), ["a", "a/b"]))
        self.assertEqual(("gone" in attrs, attrs.get("gone"), len(attrs)), (False, None, len(given)))
        self.assertRaises(KeyError, attrs.__delitem__, "gone")
        judge = self.judge()["a/b"]
        for name, value in stored.items():
            assert_array_equal(attrs[name], value, strict=True)
            assert_array_equal(judge.getncattr(name), value, strict=True)

    def test_encoding(self):
        first = self.file.add_variable("first", "f4", ("y", "x"), chunks=(1, 3), compression="deflate", keep_bits=2)
        second = self.file.add_variable("second", "f4", ("y", "x"))
        self.assertEqual((second.chunks, second.compression, second.keep_bits), (None, None, None))
        second.shuffle, second.compression, second.chunks = False, "deflate:4", (2, 1)
        for variable in (first, second):
            variable.write(self.cells, np.full((2, 3), 1.3))
        self.assertEqual((first.chunks, first.compression, first.keep_bits), ((1, 3), "deflate:1", 2))
        self.assertEqual(
            [(v.chunking(), v.filters()["complevel"], v.filters()["shuffle"], v[0, 0])
             for v in self.judge().variables.values()],
            [([1, 3], 1, True, 1.25), ([2, 1], 4, False, np.float32(1.3))])

    def test_a_file_from_netcdf_c_is_described_and_appended_to(self):
        self.file.close()
        with netCDF4.Dataset(self.path, "w") as dataset:
            dataset.createDimension("time", None)
            dataset.createVariable("time", "f8", "time")[:] = [1, 2]
            dataset.createVariable("pair", dataset.createCompoundType(np.dtype("i4,f8"), "pair_t"))
        with self.io.open(self.path, "a") as file:
            time, pair = file.variables.values()
            self.assertEqual((file.format, file.path, file.closed), ("netcdf4", self.path, False))
            self.assertEqual((time.dimensions, time.has_records, time.unsupported), (("time",), True, None))
            self.assertEqual(repr(pair), "<millrace.Variable compound pair()>")
            with self.refused("UNSUPPORTED", "pair"):
                pair.get()
            time[file.dimensions["time"].length] = 3
            self.assertEqual(repr(file.dimensions), "{'time': <millrace.Dimension time = 3, unlimited>}")
        self.assertTrue(file.closed)
        assert_array_equal(self.judge()["time"][:], [1, 2, 3])

    def test_mistakes_are_named_and_leave_the_file_usable(self):
        file, cells, ramp = self.file, self.cells, self.ramp
        v = file.add_variable("v", "i8", ("y", "x"))
        frozen = np.zeros((2, 3))
        frozen.flags.writeable = False
        for code, saying, call in [
            ("INVALID", r"'v' has the shape \(3, 2\), not \(2, 3\)", lambda: v.write(cells, ramp.T)),
            ("INVALID", r"'v' has the shape \(3, 2\), not \(2, 3\)", lambda: v.put(ramp.T)),
            ("INVALID", "out.nc.*'v' has 5 elements", lambda: v.write(cells, range(5))),
            ("INVALID", "the record must be an integer", lambda: v.write(cells, ramp, 0.0)),
            ("INVALID", "numbers", lambda: v.write(cells, list("abcde") + ["fg"])),
            ("UNSUPPORTED", "complex128", lambda: v.write(cells, ramp * 1j)),
            ("RANGE", "'v'", lambda: v.write(cells, np.ma.array(ramp * 1e300, mask=ramp == 0))),
            ("INVALID", "writable", lambda: v.read(cells, out=frozen)),
            ("INVALID", "does not convert", lambda: v.get(dtype=str)),
            ("BOUNDS", "'v'", lambda: v.get(count=(2**20, 2**20))),
            ("BOUNDS", "'v'", lambda: v.get(start=(3, 0))),
            ("INVALID", "stride", lambda: v.get(stride=(0, 1))),
            ("INVALID", "'v'", lambda: v.get(start=0)),
            ("INVALID", "out of range", lambda: v.get(start=(2**64, 0))),
            ("INVALID", "do not fit", lambda: v.__setitem__(0, [1, 2])),
            ("NOT_FOUND", "no dimension 'z'", lambda: file.add_variable("w", "f4", ("z",))),
            ("NOT_FOUND", "no variable 'w'", lambda: file.variables["w"]),
            ("UNSUPPORTED", "datetime64", lambda: file.add_variable("w", "M8[s]")),
            ("INVALID", "gzip.*deflate", lambda: file.add_variable("w", "f4", "x", compression="gzip")),
            ("INVALID", "attribute 'a'.*None", lambda: file.attrs.update(a=None)),
            ("INVALID", "attribute 'a'.*one dimension", lambda: file.attrs.update(a=ramp)),
            ("INVALID", "integers, not float64", lambda: self.io.decomposition(6, [0.0])),
            ("BOUNDS", "outside", lambda: self.io.decomposition(6, np.uint64([2**63]))),
            ("INVALID", "nc3.*cdf5", lambda: self.io.create(self.path, "nc3")),
            ("INVALID", "mode 'r' or 'a'", lambda: self.io.open(self.path, "w")),
            ("INVALID", "both rank and size", lambda: millrace.connect(rank=1)),
        ]:
            with self.subTest(saying), self.refused(code, saying):
                call()
        v.write(cells, ramp)
        assert_array_equal(self.judge()["v"][:], ramp)

    def test_sizes_and_lookup_are_as_in_numpy_and_netcdf4(self):
        variable = self.file.add_variable("T", "f4", ("time", "y", "x"))
        scalar = self.file.add_variable("s", "f4")
        self.assertTrue(variable and scalar and self.file.dimensions["time"])
        variable.write(self.cells, self.ramp, 3)
        self.assertRaises(TypeError, len, scalar)
        self.assertRaises(KeyError, lambda: self.file["absent"])
        self.assertEqual((list(self.file), "T" in self.file, "x" in self.file), (["T", "s"], True, False))

        def sizes(file):
            return file["T"].ndim, file["T"].size, len(file["T"]), file["s"].size, len(file.dimensions["time"])
        self.assertEqual(sizes(self.file), sizes(self.judge()))

    def test_an_argument_of_the_wrong_type_is_named(self):
        variable = self.file.add_variable("T", "f4", ("y", "x"))
        for saying, mistake in [
            ("Decomposition first, not ndarray", lambda: variable.write(self.ramp, self.cells)),
            ("Decomposition first, not int", lambda: variable.read(0)),
            ("the format must be a string", lambda: self.io.create("other.nc", None)),
            ("the rearranger must be a string", lambda: self.io.decomposition(1, [0], rearranger=1)),
            ("the transport must be a string", lambda: millrace.connect(transport=1)),
            ("the compression must be a string", lambda: self.file.add_variable("U", "f4", compression=True)),
            ("the compression must be a string", lambda: setattr(variable, "compression", 4)),
            ("'big': .* neither text nor numbers", lambda: variable.attrs.update(big=2**70)),
        ]:
            with self.subTest(saying), self.refused("INVALID", saying):
                mistake()

    def test_a_timeout_may_be_a_timedelta_or_any_float(self):
        with self.refused("CONNECTION", "in 0.02 s"):
            millrace.connect(contact=self.directory / "absent", timeout=datetime.timedelta(milliseconds=20))
        with self.refused("INVALID", "longer than 0"):
            millrace.connect(timeout=1e-5)

    def test_an_error_survives_pickling(self):
        error = pickle.loads(pickle.dumps(millrace.Error(millrace.ErrorCode.DENIED, "no")))
        self.assertEqual((error.code, str(error)), (millrace.ErrorCode.DENIED, "no"))
