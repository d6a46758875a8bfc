"""Files of netCDF-C and h5py, read and appended to."""

import ctypes
import os
import unittest

import h5py
import netCDF4
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import TYPE_NAMES, TYPES, Case, Refused, decode, netcdf

FILL = netCDF4.default_fillvals["f8"]


def ours(schema):
    """The schema as outline() gives it."""
    def values(attributes):
        found = [(name, bytes(raw).decode() if kind == "char" else decode(bytes(raw), kind).tolist())
                 for name, kind, raw in attributes]
        return [(name, value[0] if isinstance(value, list) and len(value) == 1 else value) for name, value in found]

    dimensions = schema["dimensions"]
    return ({group["name"]: values(group["attributes"]) for group in schema["groups"]},
            sorted(map(tuple, dimensions)),
            [(v["name"], v["type"], [dimensions[d][0] for d in v["dimensions"]], values(v["attributes"]))
             for v in schema["variables"]])


def outline(path):
    """Groups, dimensions and variables as netCDF-C has them."""
    groups, dimensions, variables = {}, [], []

    def name(item):
        return f"{item.group().path}/{item.name}".lstrip("/")

    def values(owner):
        return [(key, np.asarray(owner.getncattr(key)).tolist()) for key in owner.ncattrs()]

    def visit(group):
        groups[group.path[1:]] = values(group)
        dimensions.extend((name(d), len(d), d.isunlimited()) for d in group.dimensions.values())
        for v in group.variables.values():
            kind = "string" if v.dtype is str else TYPE_NAMES[v.dtype.newbyteorder("=")]
            variables.append((name(v), kind, [name(d) for d in v.get_dims()], values(v)))
        for child in group.groups.values():
            visit(child)

    with netcdf(path) as d:
        visit(d)
    return groups, sorted(dimensions), variables


class FromNetcdfC(Case):
    def test_the_data_model(self):
        values = {kind: self.numbers((2, 3), kind) for kind in TYPES}
        with netcdf(self.path, "w") as d:
            d.setncatts({"title": "é", "numbers": np.int16([1, 2]), "words": ["a", "bc"]})
            for name, length in {"time": None, "x": 3, "y": 2, "unused": 4}.items():
                d.createDimension(name, length)
            inner = d.createGroup("a/b")
            inner.createDimension("z", None)
            inner.createVariable("z", "f4", ("z", "x"))[:] = np.ones((5, 3))
            d.createVariable("x", "f4", ("y",)).units = "m"
            d.createVariable("scalar", "i4")[...] = 5
            for kind, value in values.items():
                d.createVariable(kind, str if kind == "string" else TYPES[kind], ("time", "x"))[:2] = value
        with self.team.open(self.path) as f:
            self.assertEqual(ours(f.ask("schema")), outline(self.path))
            self.assertEqual(f.get("scalar", "int", []), 5)
            for kind, value in values.items():
                assert_array_equal(f.get(kind, kind, [2, 3]), value)

    def test_every_kind_of_storage_is_read_and_appended_to(self):
        kinds = [{}, {"chunksizes": (2, 7, 9)}, {"zlib": True}, {"zlib": True, "shuffle": False},
                 {"zlib": True, "chunksizes": (2, 7, 9)}, {"zlib": True, "fletcher32": True},
                 {"endian": "big"}, {"endian": "big", "zlib": True}]
        values = self.numbers((3, 20, 30))
        for model, options in [("NETCDF4_CLASSIC", {}), *(("NETCDF4", kind) for kind in kinds)]:
            with self.subTest(model=model, **options):
                with netcdf(self.path, "w", format=model) as d:
                    for name, length in {"time": None, "y": 20, "x": 30}.items():
                        d.createDimension(name, length)
                    stored = ">f8" if "endian" in options else "f8"
                    d.createVariable("v", stored, ("time", "y", "x"), **options)[:2] = values[:2]
                    d.createVariable("fixed", "f8", ("y", "x"), contiguous=True)[:] = values[0]
                    d.createVariable("blank", "f8", ("y", "x"), contiguous=True)
                for append in (False, True):
                    with self.team.open(self.path, append, stripe=512) as f:
                        assert_array_equal(f.read("v", "double", (20, 30), 1, rounds=2), values[1])
                        assert_array_equal(f.read("fixed", "double", (20, 30)), values[0])
                        assert_array_equal(f.read("blank", "double", (20, 30)), np.full((20, 30), FILL))
                with self.team.open(self.path, append=True) as f:
                    f.variable("new", "double", ["time", "y", "x"])
                    f.attribute("v", "units", "K")
                    f.write("v new", values[2], 2, rounds=3)
                    f.write("blank", values[1])
                with netcdf(self.path, "a") as d:
                    self.assertEqual((d.data_model, d["v"].units), (model, "K"))
                    assert_array_equal(d["v"][:], values)
                    assert_array_equal([d["fixed"][:], d["blank"][:], d["new"][2]], values)

    def test_a_variable_shorter_than_its_dimension_reads_as_fill(self):
        for fill in (None, False):
            with netcdf(self.path, "w") as d:
                d.createDimension("time", None)
                d.createDimension("x", 4)
                d.createVariable("long", "f8", ("time", "x"))[:3] = np.ones((3, 4))
                d.createVariable("short", "f8", ("time", "x"), fill_value=fill)[0] = np.ones(4)
                d.createVariable("names", str, ("time",))[0] = "first"
            with self.team.open(self.path) as f:
                assert_array_equal(f.read("short", "double", (4,), 2), [FILL] * 4)
                assert_array_equal(f.get("short", "double", [2, 1], [0, 0], [2, 1]), [[1], [FILL]])
                assert_array_equal(f.get("names", "string", [3]), ["first", "", ""])
            with self.team.open(self.path, append=True) as f:
                f.write("long", np.ones(4), 3)
            with h5py.File(self.path) as h:
                assert_array_equal(h["short"][:, 0], [1, FILL, FILL, FILL])

    def test_user_types_are_refused_by_name_and_left_alone(self):
        with netcdf(self.path, "w") as d:
            d.createDimension("time", None)
            pair = d.createCompoundType(np.dtype([("a", "i4"), ("b", "f8")]), "pair")
            d.createVariable("compound", pair, ("time",))[0] = np.array((1, 2.0), pair.dtype)
            d.createVariable("enum", d.createEnumType("u1", "sky", {"clear": 0}), ("time",))
            d.createVariable("vlen", d.createVLType("i4", "ragged"), ("time",))
            d.createVariable("plain", "f8", ("time",))[0] = 7
        with self.team.open(self.path, append=True) as f:
            for name in ("compound", "enum", "vlen"):
                with self.assertRaisesRegex(Refused, f"variable '{name}'.*support: {name}"):
                    f.get(name, "ubyte", [1])
            f.attribute("compound", "note", "kept")
            f.put("plain", np.float64([8]), [1])
        with netcdf(self.path) as d:
            assert_array_equal(d["plain"][:], [7, 8])
            self.assertEqual((d["compound"][0].tolist(), d["compound"].note), ((1, 2.0), "kept"))

    def test_a_reader_does_not_stop_an_append_or_hide_it(self):
        with netcdf(self.path, "w") as d:
            d.createDimension("time", None)
            d.createVariable("v", "f8", ("time",))[0] = 1
        with self.team.open(self.path) as early:
            with self.team.open(self.path, append=True) as f:
                f.put("v", np.float64([2]), [1])
                assert_array_equal(early.get("v", "double", [1]), [1])
            with self.team.open(self.path) as late:
                assert_array_equal(late.get("v", "double", [2]), [1, 2])


class FromH5py(Case):
    def write_plain_file(self, **options):
        with h5py.File(self.path, "w", **options) as h:
            h.attrs.update({"text": "variable", "fixed": np.bytes_("fixed"), "number": 1.5})
            h["square"] = np.arange(9.0).reshape(3, 3)
            h["row"] = np.arange(3, dtype=">i2")
            h["inner/other"] = np.arange(10.0).reshape(2, 5)
            h.create_dataset("log", data=np.ones((2, 3)), maxshape=(None, 3), compression="gzip")
            h["row"].attrs.update({f"a{7 * i % 20}": i for i in range(20)})  # too many for the object's header
            h["x"] = np.arange(4.0)
            h["x"].make_scale()
            h["scaled"] = np.arange(4.0)
            h["scaled"].dims[0].attach_scale(h["x"])
            h["codes"] = np.array([b"ab", b"cde"])

    def test_anonymous_dimensions_are_named_as_netcdf_c_names_them(self):
        for options in ({}, {"libver": "latest"}, {"track_order": True}, {"userblock_size": 512}):
            self.write_plain_file(**options)
            with self.subTest(**options), self.team.open(self.path) as f:
                self.assertEqual(ours(f.ask("schema")), outline(self.path))
                assert_array_equal(f.read("inner/other", "double", (2, 5)), np.arange(10).reshape(2, 5))
                assert_array_equal(f.get("row", "short", [3]), [0, 1, 2])
                assert_array_equal(f.get("codes", "string", [2]), ["ab", "cde"])

    def test_appending(self):
        self.write_plain_file()
        with self.team.open(self.path, append=True) as f:
            schema = f.ask("schema")
            log = next(v for v in schema["variables"] if v["name"] == "log")
            names = [schema["dimensions"][d][0] for d in log["dimensions"]]
            f.variable("added", "double", [*names, "x"])
            f.write("log", np.full(3, 2.0), 3)
            f.write("added", np.ones((3, 4)), 0)
            f.put("codes", np.array(["xyz"], object))
        with netcdf(self.path) as d:
            self.assertEqual(d["added"].dimensions, (*names, "x"))
            assert_array_equal(d["log"][:, 0], [1, 1, FILL, 2])
            assert_array_equal(d["added"][0], np.ones((3, 4)))
        with h5py.File(self.path) as h:
            assert_array_equal(h["codes"], [b"xyz", b"cde"])
            self.assertEqual(len(h["x"].attrs["REFERENCE_LIST"]), 2)

    def test_a_variable_that_was_never_written_in_a_file_with_a_user_block(self):
        values = self.numbers((600,))
        with h5py.File(self.path, "w", userblock_size=1024) as h:
            h["written"] = values
            h.create_dataset("blank", (600,), "f8", fillvalue=7)
        with self.team.open(self.path) as f:
            assert_array_equal(f.read("blank", "double", (600,)), 7)
        with self.team.open(self.path, append=True) as f:
            f.write("blank", values)
        with h5py.File(self.path) as h:
            assert_array_equal([h["written"], h["blank"]], [values] * 2)

    def test_the_only_chunk_of_a_variable_in_the_latest_format(self):
        values = self.numbers((600,))
        with h5py.File(self.path, "w", libver="latest") as h:
            h.create_dataset("theirs", (600,), "f8", chunks=(600,), compression="gzip", shuffle=True)
        with self.team.open(self.path, append=True) as f:
            f.dimensions(x=600)
            f.variable("ours", "double", ["x"], compression="deflate")
            for name in ("theirs", "ours"):
                f.put(name, values[:10])
                f.put(name, values[10:], [10])
                assert_array_equal(f.get(name, "double", [600]), values)
        with h5py.File(self.path) as h:
            assert_array_equal([h["theirs"], h["ours"]], [values] * 2)

    def test_overwriting_a_chunk_that_was_stored_without_its_filter(self):
        values = self.numbers((600,))
        size = values.nbytes
        for _ in range(2):  # the second time, the old chunk is just as large as the new one
            with h5py.File(self.path, "w") as h:
                v = h.create_dataset("v", (600,), "f8", chunks=(600,), compression="gzip")
                v.id.write_direct_chunk((0,), bytes(size), filter_mask=1)
            with self.team.open(self.path, append=True) as f:
                f.write("v", values)
                assert_array_equal(f.read("v", "double", (600,)), values)
                assert_array_equal(f.get("v", "double", [600]), values)
            with h5py.File(self.path) as h:
                assert_array_equal(h["v"], values)
                size = h["v"].id.get_storage_size()

    def test_edge_chunks_that_are_left_unfiltered(self):
        values = self.numbers((600,))
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_chunk((70,))
        properties.set_deflate(1)
        dont_filter_partial_chunks = 2  # h5py does not offer this option
        ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(properties.id), dont_filter_partial_chunks)
        with h5py.File(self.path, "w", libver="latest") as h:
            h5py.h5d.create(h.id, b"v", h5py.h5t.NATIVE_DOUBLE, h5py.h5s.create_simple((600,)), properties)
            h["v"][:] = values
        with self.team.open(self.path, append=True) as f:
            assert_array_equal(f.read("v", "double", (600,)), values)
            f.write("v", -values)
        with h5py.File(self.path) as h:
            assert_array_equal(h["v"], -values)

    def test_a_string_too_long_for_its_dataset_is_refused(self):
        self.write_plain_file()
        f = self.team.open(self.path, append=True)
        with self.assertRaisesRegex(Refused, "'codes' holds strings of up to 3 bytes, and one has 4"):
            f.put("codes", np.array(["wxyz"], object))
        self.assertRaises(Refused, f.ask, "close")
        with h5py.File(self.path) as h:
            assert_array_equal(h["codes"], [b"ab", b"cde"])

    def test_odd_links_and_types_do_not_stop_the_rest(self):
        with h5py.File(self.path, "w") as h:
            h["a/cycle"] = h["/"]
            h["dangling"], h["outside"] = h5py.SoftLink("/no/where"), h5py.ExternalLink("absent.h5", "/")
            h["half"], h["flags"], h["nothing"] = np.float16([1]), np.array([True]), h5py.Empty("f4")
            h.create_dataset("lzf", data=np.zeros(100), compression="lzf")
            h["plain"] = np.arange(3.0)
        with self.team.open(self.path) as f:
            self.assertEqual({v["name"]: v["unsupported"] for v in f.ask("schema")["variables"]},
                             {"flags": "enum", "half": "16-bit float", "nothing": "null dataspace", "lzf": "",
                              "plain": ""})
            with self.assertRaisesRegex(Refused, "variable 'lzf'.*filter.*not registered"):
                f.read("lzf", "double", (100,))
            assert_array_equal(f.read("plain", "double", (3,)), [0, 1, 2])


class Damage(Case):
    def setUp(self):
        super().setUp()
        with netcdf(self.path, "w") as d:
            d.createDimension("x", 5000)
            d.createVariable("v", "f8", ("x",), zlib=True, chunksizes=(1000,))[:] = self.numbers(5000)

    def spoil(self, offset):
        with open(self.path, "r+b") as file:
            file.seek(offset)
            file.write(b"\xff" * 16)

    def check_refused(self):
        before = self.path.read_bytes()
        for append in (False, True):
            with self.assertRaisesRegex(Refused, "out.nc.*(truncated|damaged)") as caught:
                self.team.open(self.path, append)
            self.assertEqual((caught.exception.code, caught.exception.cannot_shut_down), ("bad_file", False))
        self.assertEqual(self.path.read_bytes(), before)

    def test_a_truncated_file(self):
        for size in (self.path.stat().st_size - 1, 2000, 20):
            os.truncate(self.path, size)
            self.check_refused()

    def test_a_damaged_header(self):
        self.spoil(self.path.read_bytes().rindex(b"OHDR") + 20)
        self.check_refused()

    def test_a_damaged_chunk(self):
        with h5py.File(self.path) as h:
            offset = h["v"].id.get_chunk_info(3).byte_offset
        self.spoil(offset + 500)
        for append in (False, True):
            with self.team.open(self.path, append) as f:
                with self.assertRaisesRegex(Refused, r"out.nc.*variable 'v' at \(3000\) is damaged"):
                    f.read("v", "double", (5000,))


if __name__ == "__main__":
    unittest.main()
