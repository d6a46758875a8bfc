"""copy, on files that netCDF-C made."""
import itertools

import h5py
import netCDF4
import numpy as np

from harness import DATA_MODELS, CommandTest, open_raw, text_map


def fill_at_random(variable, shape, seed=0):
    variable[...] = np.random.default_rng(seed).uniform(1, 120, shape).astype(variable.dtype)


class Copy(CommandTest):
    server_flags = ["--aggregators", "2"]

    def make_classic(self):
        with open_raw(self.directory / "in.nc", "w", format="NETCDF3_CLASSIC") as file:
            file.setncatts({"title": "a test", "levels": np.array([1, 2, 3], "i2"), "empty": ""})
            for name, length in [("time", None), ("lev", 3), ("y", 17), ("x", 19), ("chars", 5)]:
                file.createDimension(name, length)
            for seed, type_name in enumerate(["i1", "i2", "i4", "f4", "f8"]):
                variable = file.createVariable(f"field_{type_name}", type_name, ("time", "lev", "y", "x"), fill_value=0)
                variable.units = "K"
                fill_at_random(variable, (4, 3, 17, 19), seed)
            file["field_f4"][1, 1, 1, :2] = [np.nan, np.inf]
            file["field_f4"].coordinates = "lat"
            fill_at_random(file.createVariable("lat", "f4", ("y", "x")), (17, 19))
            fill_at_random(file.createVariable("time", "f8", ("time",)), 4)
            fill_at_random(file.createVariable("scalar", "f8", ()), ())
            file.createVariable("unwritten", "f4", ("time", "y", "x"))
            file.createVariable("date", "S1", ("time", "chars"))[:] = np.frombuffer(b"abcd\0" * 4, "S1").reshape(4, 5)

    def test_every_format_and_pattern_gives_the_same_file(self):
        self.make_classic()
        for format_name, pattern in zip(DATA_MODELS, ["block", "tile", "roundrobin", "random"]):
            with self.subTest(format=format_name):
                result = self.millrace("copy", "in.nc", "out.nc", "--format", format_name, "--decomp", pattern)
                self.assertIn("10, of which 7 decomposed over 4 ranks", result.stdout)
                self.assert_same_file("in.nc", "out.nc")
                with self.output() as file:
                    self.assertEqual(file.data_model, DATA_MODELS[format_name])
        self.millrace("copy", "out.nc", "back: ü.nc", "--format", "cdf1", "--clients", 3)
        self.assert_same_file("in.nc", "back: ü.nc")

    def test_the_classic_model_of_netcdf4_is_kept(self):
        self.make_classic()
        self.millrace("copy", "in.nc", "model.nc", "--format", "netcdf4-classic")
        for flags, model in (([], "NETCDF4_CLASSIC"), (["--compression", "deflate"], "NETCDF4_CLASSIC"),
                             (["--format", "netcdf4"], "NETCDF4")):
            self.millrace("copy", "model.nc", "out.nc", *flags)
            self.assert_same_file("in.nc", "out.nc")
            with self.output() as file:
                self.assertEqual(file.data_model, model)

    def test_the_netcdf4_data_model(self):
        with open_raw(self.directory / "in.nc", "w") as file:
            for name, length in [("time", None), ("member", None), ("never", None), ("x", 300)]:
                file.createDimension(name, length)
            file.setncattr_string("authors", ["a", "ü"])
            packed = file.createVariable("packed", "u8", ("time", "x"), zlib=True, complevel=3, chunksizes=(2, 70))
            fill_at_random(packed, (3, 300))
            fill_at_random(file.createVariable("ragged", "u2", ("time", "member")), (3, 2))
            file.createVariable("no_records", "f4", ("never", "x"))
            file.createVariable("names", str, ("member",))[:] = np.array(["first", ""], object)
            inner = file.createGroup("forecast/surface")
            inner.purpose = "nested"
            inner.createDimension("y", 2)
            fill_at_random(inner.createVariable("wind", "f4", ("time", "y", "x")), (3, 2, 300))
        self.millrace("copy", "in.nc", "out.nc")
        self.assert_same_file("in.nc", "out.nc")
        with self.output() as file:
            self.assertEqual((file["packed"].chunking(), file["packed"].filters()["complevel"]), ([2, 70], 3))
        self.refused("copy", "in.nc", "classic.nc", "--format", "cdf5", saying="(?i)cannot copy 'in.nc'.*netCDF-?4")
        self.assertEqual(self.files(), ["in.nc", "out.nc"])

    def test_rounding_spares_coordinates_and_integers(self):
        self.make_classic()
        self.millrace("copy", "in.nc", "out.nc", "--compression", "deflate:2", "--keep-bits", 6)
        with open_raw(self.directory / "in.nc") as original, self.output() as file:
            self.assertTrue(file["field_f8"].filters()["zlib"])
            np.testing.assert_allclose(file["field_f8"][:], original["field_f8"][:], rtol=2**-7)
            self.assertFalse(np.array_equal(file["field_f8"][:], original["field_f8"][:]))
            for name in ["lat", "time", "field_i4"]:
                np.testing.assert_array_equal(file[name][:], original[name][:])

    def test_rounding_changes_no_mask(self):
        marks = {"missing": {"missing_value": np.float32(-999.9)}, "several": {"missing_value": [-999.0, 96.0]},
                 "range": {"valid_range": np.int16([17, 100])}, "least": {"valid_min": 17.0},
                 "most": {"valid_max": 100.0}}
        values = np.float32([-999.9, -999, *np.arange(0, 149.5, 0.25)]).reshape(2, 300)
        with open_raw(self.directory / "in.nc", "w") as file:
            file.createDimension("y", 2)
            file.createDimension("x", 300)
            for (name, mark), type_name in itertools.product(marks.items(), ["f4", "f8"]):
                variable = file.createVariable(name + type_name, type_name, ("y", "x"))
                variable[:] = values
                variable.setncatts(mark)
        self.millrace("copy", "in.nc", "out.nc", "--keep-bits", 3)
        with netCDF4.Dataset(self.directory / "in.nc") as original, netCDF4.Dataset(self.directory / "out.nc") as file:
            for name, variable in original.variables.items():
                self.assertTrue(variable[:].mask.any(), name)
                np.testing.assert_array_equal(file[name][:].mask, variable[:].mask, name)
                self.assertLess(len(np.unique(file[name][:].compressed())), 100, name)

    def test_rounding_spares_coordinates_however_named_and_what_is_rounded_already(self):
        quantised = {"coarse": (5, "BitRound"), "fine": (15, "BitRound"), "groomed": (4, "BitGroom")}
        with open_raw(self.directory / "in.nc", "w") as file:
            file.createDimension("x", 20)
            for name in ["lat", "lon", "height", "seasons"]:
                fill_at_random(file.createVariable(name, "f4", ("x", "x")), (20, 20))
            for name, (digits, mode) in quantised.items():
                variable = file.createVariable(name, "f4", ("x", "x"), significant_digits=digits, quantize_mode=mode)
                fill_at_random(variable, (20, 20))
            file["fine"].setncattr_string("coordinates", "lat")
            file["coarse"].setncatts({"coordinates": "/lon,\theight", "climatology": "seasons"})
        self.millrace("copy", "in.nc", "out.nc", "--keep-bits", 10)
        with open_raw(self.directory / "in.nc") as original, self.output() as file:
            changed = [name for name, v in original.variables.items() if (v[:] != file[name][:]).any()]
            self.assertEqual(changed, ["fine"])
            self.assertEqual([file[name].quantization()[0] for name in quantised], [5, 10, 4])

    def test_chunks_of_many_records_are_compressed_once(self):
        with open_raw(self.directory / "in.nc", "w") as file:
            for name, length in [("time", None), ("y", 110), ("x", 130)]:
                file.createDimension(name, length)
            series = file.createVariable("series", "f4", ("time", "y", "x"), zlib=True, chunksizes=(40, 30, 50))
            fill_at_random(series, (45, 110, 130))
        for format_name in ["cdf5", "netcdf4"]:
            result = self.millrace("copy", "in.nc", "out.nc", "--format", format_name)
            self.assertIn("of which 0 decomposed", result.stdout)
            self.assert_same_file("in.nc", "out.nc")
        # A chunk that is stored again leaves a gap behind.
        self.assertLess((self.directory / "out.nc").stat().st_size, 1.05 * (self.directory / "in.nc").stat().st_size)

    def test_every_value_is_copied_whatever_the_map(self):
        self.make_classic()
        maps = {"holes": [range(1, 200, 2), range(198, 0, -2)], "overlaps": [range(200), range(100, 323)],
                "all three": [[5, -1, 5], [], [7, 5]], "empty": [[], []]}
        for (name, ranks), format_name in zip(maps.items(), DATA_MODELS):
            with self.subTest(name):
                (self.directory / "map.dat").write_text(text_map((17, 19), ranks))
                result = self.millrace("copy", "in.nc", "out.nc", "--decomp", "map.dat", "--format", format_name)
                self.assertEqual(result.stderr, "")
                self.assert_same_file("in.nc", "out.nc")

    def test_whatever_is_left_out_gives_status_1(self):
        def attribute(file):
            file["plain"].attrs["pair"] = np.zeros(1, "f4,f4")

        def link(file):
            file["far"] = h5py.ExternalLink("other.h5", "/x")

        def named_type(file):
            file["pair"] = np.dtype("f4,f4")

        def checksum(file):
            file.create_dataset("checked", data=[1, 2, 3], fletcher32=True)

        def length(file):
            file.create_dataset("time", (4,), "f4,f4", maxshape=(None,)).make_scale("time")

        for change, words in [(attribute, "attribute 'pair'"), (link, "link 'far'"), (named_type, "type 'pair'"),
                              (checksum, "filter 'fletcher32'"), (length, r"length \(4\) .* 'time'")]:
            with self.subTest(words):
                with h5py.File(self.directory / "in.nc", "w") as file:
                    file["plain"] = [1, 2, 3]
                    change(file)
                self.refused("copy", "in.nc", "out.nc", saying=f"the copy lacks the {words}")
                with self.output() as file:
                    self.assertEqual(file["plain"][:].tolist(), [1, 2, 3])

    def test_attribute_names_are_normalised_or_refused_before_any_output(self):
        def make(name):
            with h5py.File(self.directory / "in.nc", "w") as file:
                file["plain"] = [1, 2, 3]
                file["plain"].attrs[name] = 7

        make(b"\xe9t")
        self.refused("copy", "in.nc", "out.nc", saying="is not UTF-8")
        self.assertEqual(list(self.directory.glob("out.nc*")), [])
        make("e\u0301t")
        self.millrace("copy", "in.nc", "out.nc")
        with self.output() as file:
            self.assertEqual(file["plain"].getncattr("\u00e9t"), 7)

    def test_a_user_type_is_named_and_the_rest_is_copied(self):
        with open_raw(self.directory / "in.nc", "w") as file:
            file.createDimension("x", 3)
            pair = file.createCompoundType(np.dtype([("re", "f4"), ("im", "f4")]), "pair")
            file.createVariable("waves", pair, ("x",))
            file.createVariable("plain", "i4", ("x",))[:] = [1, 2, 3]
        self.refused("copy", "in.nc", "out.nc", saying="lacks the variable 'waves'.*compound")
        with self.output() as file:
            self.assertEqual({name: list(v[:]) for name, v in file.variables.items()}, {"plain": [1, 2, 3]})

    def test_bad_input_is_named_and_nothing_is_lost(self):
        self.make_classic()
        whole = (self.directory / "in.nc").read_bytes()
        (self.directory / "cut.nc").write_bytes(whole[:len(whole) // 2])
        (self.directory / "out.nc").write_text("precious")
        (self.directory / "map.dat").write_text(text_map((5,), [range(5)]))
        self.refused("copy", "missing.nc", "out.nc", saying="missing.nc.*No such file")
        self.refused("copy", "map.dat", "out.nc", saying="map.dat.*netCDF")
        self.refused("copy", "cut.nc", "out.nc", saying="cut.nc.*truncated")
        self.refused("copy", "in.nc", "./in.nc", saying="both the input and the copy")
        self.refused("copy", "in.nc", "no/out.nc", saying="no/out.nc.*No such file")
        self.refused("copy", "in.nc", "out.nc", "--decomp", "map.dat", saying="map.dat.*fits .* no variable")
        self.assertEqual(self.files(), ["cut.nc", "in.nc", "map.dat", "out.nc"])
        self.assertEqual((self.directory / "out.nc").read_text(), "precious")
        self.assertEqual((self.directory / "in.nc").read_bytes(), whole)
