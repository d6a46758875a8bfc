"""Files and limits that are unusual, and that people have."""
import json
import os
import pathlib
import resource
import shutil
import subprocess
import sys

import h5py
import numpy as np
from numpy.testing import assert_array_equal

import millrace
from harness import MILLRACE, PATIENCE, CommandTest, exact, open_raw, text_map
from models import ModelTest

FORMATS = ("cdf5", "netcdf4")


class Connected(CommandTest):
    server_flags = ["--aggregators", "2", "--memory", "16MiB"]

    def setUp(self):
        super().setUp()
        self.path = self.directory / "out.nc"
        self.io = millrace.connect(contact=self.contact, job=self.id()[-200:])
        self.addCleanup(self.io.finish)


class Strings(Connected):
    def check(self, name, expected):
        with h5py.File(self.path) as file:
            assert_array_equal(file[name].asstr()[...], expected)
        with self.output() as file:
            assert_array_equal(file[name][...], expected)
        with self.io.open(self.path) as file:
            assert_array_equal(file.variables[name].get(), expected)

    def test_those_that_were_never_written_read_as_fill(self):
        with self.io.create(self.path, "netcdf4") as file:
            file.add_dimension("t", None)
            file.add_dimension("x", 5)
            file.add_variable("v", str, ["t"]).put(["first"], [0])
            file.add_variable("filled", str, ["x", "t"], fill_value="none", chunks=[2, 7]).put([["a"]], [3, 1])
            file.add_variable("fixed", str, ["x"], chunks=[2]).put(["b"], [4])
            file.add_variable("other", "i4", ["t"]).put(np.arange(257), [0])
        self.check("v", ["first"] + [""] * 256)
        expected = np.full((5, 257), "none", object)
        expected[3, 1] = "a"
        self.check("filled", expected)
        self.check("fixed", ["", "", "", "", "b"])

    def test_so_they_do_in_the_file_of_another_program(self):
        with open_raw(self.path, "w") as file:
            file.createDimension("t", None)
            file.createVariable("v", str, ["t"], chunksizes=[4])[1] = "second"
            file.createVariable("other", "i4", ["t"])[0] = 1
        with self.io.open(self.path, "a") as file:
            file.variables["other"].put([7], [20])
        self.check("v", ["", "second"] + [""] * 19)

    def test_we_read_absent_chunks_that_other_readers_cannot(self):
        with open_raw(self.path, "w") as file:
            file.createDimension("t", None)
            variable = file.createVariable("v", str, ["t"], chunksizes=[4], fill_value="none")
            variable[0], variable[18] = "first", "last"
        with self.io.open(self.path) as file:
            assert_array_equal(file.variables["v"][::3], ["first"] + ["none"] * 5 + ["last"])


class FillValues(Connected):
    def make(self, data_model, kind, fill, **options):
        """netCDF-C refuses to set such an attribute, but renames one."""
        with open_raw(self.path, "w", format=data_model) as file:
            file.createDimension("t", None)
            file.createDimension("x", 2)
            variable = file.createVariable("v", kind, ["t", "x"], **options)
            variable[0] = [-999, 5]
            variable.setncattr("_FillValuX", fill)
        if data_model == "NETCDF4":
            with h5py.File(self.path, "a") as file:
                file["v"].attrs["_FillValue"] = file["v"].attrs.pop("_FillValuX")
        else:
            self.path.write_bytes(self.path.read_bytes().replace(b"_FillValuX", b"_FillValue"))

    def test_one_of_another_type_is_the_fill(self):
        for data_model, options in (("NETCDF3_CLASSIC", {}), ("NETCDF4", {}), ("NETCDF4", {"zlib": True})):
            for kind, fill in (("f4", np.float64(-999)), ("f8", np.int16(-999)), ("i2", np.float32(-999))):
                with self.subTest(data_model=data_model, kind=kind, **options):
                    self.make(data_model, kind, fill, **options)
                    with self.io.open(self.path, "a") as file:
                        assert_array_equal(file.variables["v"].get(masked=True).mask, [[True, False]])
                        file.variables["v"].put([[1]], [2, 0])
                    with self.output() as file:
                        assert_array_equal(file["v"][:], [[-999, 5], [-999, -999], [1, -999]])

    def test_one_that_the_variable_cannot_hold_is_no_fill_and_is_copied(self):
        for fill in (np.float64("nan"), np.float64(-999.5), np.int32(100000), np.int16([1, 2])):
            self.make("NETCDF3_CLASSIC", "i2", fill)
            with self.io.open(self.path) as file:
                self.assertEqual(file.variables["v"].fill_value, -32767)
            for name in FORMATS:
                self.millrace("copy", "out.nc", "copy.nc", "--format", name)
                with open_raw(self.directory / "copy.nc") as file:
                    self.assertEqual(exact(file["v"].getncattr("_FillValue")), exact(fill))
                    assert_array_equal(file["v"][:], [[-999, 5]])


class Copying(Connected):
    def test_all_that_is_left_out_is_named(self):
        with open_raw(self.path, "w") as file:
            file.createDimension("x", 2)
            pair = np.dtype([("a", "i4"), ("b", "f8")], align=True)
            file.createCompoundType(pair, "pair")
            file.origin = np.zeros(1, pair)
            file.createVariable("v", "f4", ["x"], fletcher32=True).corner = np.zeros(1, pair)
        with h5py.File(self.path, "a") as file:
            file["elsewhere"] = h5py.ExternalLink("absent.nc", "/v")
        said = self.millrace("copy", "out.nc", "copy.nc", status=1).stderr
        for what in ("attribute 'origin' of the file", "attribute 'corner' of the variable 'v'", "the type 'pair'",
                     "'fletcher32' (3) of the variable 'v'", "link 'elsewhere'"):
            self.assertIn(what, said)

    def test_a_large_variable_without_records_goes_in_pieces(self):
        with open_raw(self.path, "w", format="NETCDF3_64BIT_DATA") as file:
            file.createDimension("y", 4000)
            file.createDimension("x", 5000)
            file.createVariable("v", "f8", ["y", "x"])[:] = np.arange(2e7).reshape(4000, 5000)
        measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); " \
                  "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        said = subprocess.run([sys.executable, "-c", measure, MILLRACE, "copy", "--clients", "1", "--staging", "8MiB",
                               self.path, self.directory / "copy.nc"],
                              env=self.environment, capture_output=True, text=True, timeout=PATIENCE, check=True)
        self.assertLess(int(said.stdout.split()[-1]) << 10, 80e6)
        self.assert_same_file("out.nc", "copy.nc")


class Replaced(Connected):
    def check(self, disturb, saying):
        self.copies = []
        for name in FORMATS:
            for how, more in (("sync", True), ("sync", False), ("close", True), ("close", False)):
                with self.subTest(name=name, how=how, more=more):
                    file = self.io.create(self.path, name, publish_at_sync=True)
                    file.add_dimension("t", None)
                    variable = file.add_variable("v", "i4", ["t"], **({"chunks": [1]} if name == "netcdf4" else {}))
                    for record in range(3):
                        variable.put([record], [record])
                        file.sync()
                        self.copies.append(self.path.read_bytes())
                    disturb()
                    if more:
                        variable.put([3], [3])
                    with self.assertRaisesRegex(millrace.Error, f"out.nc.* was {saying}"):
                        getattr(file, how)()
                    file.abandon()

    def test_a_file_that_is_replaced_by_its_copy_fails(self):
        self.check(lambda: os.rename(shutil.copy(self.path, self.directory / "copy"), self.path), "replaced")
        with self.output() as file:
            assert_array_equal(file["v"][:], [0, 1, 2])

    def test_a_file_that_is_overwritten_by_an_older_copy_fails(self):
        self.check(lambda: self.path.write_bytes(self.copies[-2]), "overwritten")

    def test_a_file_that_is_removed_fails(self):
        self.check(self.path.unlink, "removed")

    def test_a_file_that_is_only_renamed_gets_its_values(self):
        with self.io.create(self.path, publish_at_sync=True) as file:
            variable = file.add_variable("v", "i4")
            file.sync()
            self.path.rename(self.directory / "moved.nc")
            variable.put(7)
        with open_raw(self.directory / "moved.nc") as file:
            self.assertEqual(file["v"][...], 7)
        self.assertEqual(self.files(), ["moved.nc"])


class Sizes(Connected):
    def test_attributes_beyond_one_frame_are_opened_again(self):
        values = {f"a{number}": np.full(15 << 20, number, "i1") for number in range(5)}
        for name in FORMATS:
            with self.io.create(self.path, name) as file:
                file.attrs.update(values)
            with self.io.open(self.path, "a") as file:
                self.assertTrue(all(np.array_equal(file.attrs[key], value) for key, value in values.items()))
                file.attrs["a2"] = values["a0"]
            with self.output() as file:
                self.assertEqual([file.getncattr(key)[-1] for key in file.ncattrs()], [0, 1, 0, 3, 4])

    def test_many_attributes_are_found_after_changes(self):
        for name in FORMATS:
            expected = {f"a{number}": number for number in range(300)}
            with self.io.create(self.path, name) as file:
                file.attrs.update(expected)
                file.sync()
                for number in range(0, 300, 7):
                    del file.attrs[f"a{number}"], expected[f"a{number}"]
                for target in (file.attrs, expected):
                    target.update(a7=-1, a8=-2, a299=-3)
                self.assertEqual(dict(file.attrs), expected)
            with self.output() as file:
                self.assertEqual(list(file.__dict__.items()), list(expected.items()))

    def calls_of_server(self):
        pids = [each["pid"] for each in json.loads(self.contact.read_text())["aggregators"]]
        texts = [pathlib.Path(f"/proc/{pid}/task/{pid}/io").read_text() for pid in pids]
        return sum(int(text.split(field)[1].split()[0]) for text in texts for field in ("syscr:", "syscw:"))

    def test_a_stride_costs_no_system_call_for_each_element(self):
        for name in FORMATS:
            for kind in ("i1", "i2", "f4", "f8"):
                values = (np.arange(2 * 200 * 601) % 101).astype(kind).reshape(2, 200, 601)
                with self.io.create(self.path, name) as file:
                    for dimension, length in (("t", None), ("y", 200), ("x", 601)):
                        file.add_dimension(dimension, length)
                    variable = file.add_variable("v", kind, ["t", "y", "x"])
                    variable.put(values, [0, 0, 0])
                    file.sync()
                    before = self.calls_of_server()
                    variable[:, 1::3, 2::3] = values[:, 1::3, 2::3] = -values[:, 1::3, 2::3]
                    assert_array_equal(variable[:, ::2, ::2], values[:, ::2, ::2])
                    self.assertLess(self.calls_of_server() - before, 2000)
                    assert_array_equal(variable[1, 3::50, 7], values[1, 3::50, 7])
                with self.output() as file:
                    assert_array_equal(file["v"][:], values)

    def test_any_slab_with_gaps_is_right_before_and_after_it_is_filled(self):
        chance = np.random.default_rng(2)
        for name, options in (("cdf5", {}), ("netcdf4", {}), ("netcdf4", {"chunks": [2, 16, 50, 3]})):
            values = np.full((3, 60, 50, 3), -1, "i2")
            with self.io.create(self.path, name) as file:
                for dimension, length in zip("tzyx", (None, *values.shape[1:])):
                    file.add_dimension(dimension, length)
                variable = file.add_variable("v", "i2", list("tzyx"), fill_value=-1, **options)
                variable[2, 0, 0, 0] = -1
                for turn in range(60):
                    slab = tuple(slice(chance.integers(2), length - chance.integers(2), chance.integers(1, 4))
                                 for length in values.shape)
                    if turn % 2:
                        assert_array_equal(variable[slab], values[slab])
                    else:
                        variable[slab] = values[slab] = chance.integers(0, 99, values[slab].shape)
                before = self.calls_of_server()
                assert_array_equal(variable[:, :, :, 1], values[:, :, :, 1])
                self.assertLess(self.calls_of_server() - before, 1000)
            with self.output() as file:
                assert_array_equal(file["v"][:], values)

    def test_the_longest_names_are_written_appended_to_and_moved(self):
        for name in ("n" * 252 + ".nc", "n" * 251 + "x.nc", "é" * 126 + ".nc"):
            with self.io.create(self.directory / name, header_reserve=0) as file:
                file.add_variable("v", "i4").put(7)
                file.sync()
                file.attrs["history"] = "h" * 2000
            with self.io.open(self.directory / name, "a") as file:
                file.attrs["history"] = "h" * 9000
            with open_raw(self.directory / name) as file:
                self.assertEqual((file["v"][...], len(file.history)), (7, 9000))
        self.assertEqual(len(self.files()), 3)

    def test_a_map_that_may_be_cut_within_its_last_number_is_refused(self):
        text = text_map([20], [range(10), range(10, 20)])
        for content in text, text[:-1]:  # no digit can follow the last entry, 20
            (self.directory / "map").write_text(content)
            self.assertRegex(self.millrace("decomp", "map").stdout, "holes +0 ")
        (self.directory / "map").write_text(text[:-2])
        self.refused("decomp", "map", saying="the last entry, 2, may be cut short")


class Limits(ModelTest):
    def test_the_pool_fits_itself_to_the_descriptors(self):
        for name in FORMATS:
            command = self.model(f"""
                with millrace.connect() as io:
                    files = [create(io, f"{{number}}.nc", "{name}") for number in range(100)]
                    for number, (file, v, cells) in enumerate(files):
                        v.put([number], [0]) if number % 10 else v.write(cells, np.full(CELLS, number))
                        file.sync()
                    assert io.open("0.nc.partial").variables["v"][0] == 0""")
            command[2] = command[2].replace("CELLS = 400000", "CELLS = 9")
            process = self.start("run", "--aggregators", 2, "--", *command,
                                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
            said = process.communicate(timeout=PATIENCE)[1]
            self.assertEqual(process.returncode, 0, said)
            self.assertIn("for want of file descriptors", said)
            for number in range(100):
                with open_raw(self.directory / f"{number}.nc") as file:
                    self.assertEqual(file["v"][0], number)

    def test_shared_memory_that_cannot_be_had_is_warned_of(self):
        for transport, warned in (("shm", True), ("auto", False)):
            said = self.run_model("""
                import resource
                resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # it limits shared memory too
                millrace.connect().finish()""", "--transport", transport).stderr
            self.assertEqual("uses a Unix socket" in said, warned, said)
