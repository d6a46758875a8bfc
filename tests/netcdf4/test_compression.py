"""Chunks that we code ourselves, as the stock libraries read them."""

import ctypes
import ctypes.util
import itertools
import unittest
import zlib

import h5py
import netCDF4
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import TYPES, Case, Refused, netcdf


def unzstd(frame, size):
    library, plain = ctypes.CDLL(ctypes.util.find_library("zstd")), ctypes.create_string_buffer(size)
    assert library.ZSTD_decompress(plain, ctypes.c_size_t(size), frame, ctypes.c_size_t(len(frame))) == size
    return plain.raw


class Compression(Case):
    def field(self, shape, kind="double"):
        smooth = 280 + 20 * np.sin(np.indices(shape).sum(axis=0) / 30)
        return (smooth + self.random.normal(0, 0.01, shape)).astype(TYPES[kind])

    def write(self, values, kind, rounds=1, **encoding):
        names = [f"d{i}" for i in range(values.ndim)]
        with self.team.create(self.path) as f:
            f.dimensions(time=None, **dict(zip(names, values.shape)))
            f.variable("v", kind, ["time", *names], **encoding)
            f.write("v", values, 0, rounds)

    def test_each_level_and_width_with_and_without_shuffle(self):
        for level, kind, shuffle in itertools.product((1, 2, 3, 9), ("ubyte", "short", "float", "double"), (1, 0)):
            values = self.numbers((37, 131), kind)
            self.write(values, kind, compression=f"deflate:{level}", shuffle=bool(shuffle))
            with netcdf(self.path) as d, h5py.File(self.path) as h, self.team.open(self.path) as f:
                filters = d["v"].filters()
                self.assertEqual((filters["complevel"], filters["shuffle"]), (level, shuffle))
                for read in (d["v"][0], h["v"][0], f.read("v", kind, values.shape, 0)):
                    assert_array_equal(read, values)

    def test_noise_larger_than_the_scratch_space_in_ragged_rounds(self):
        values = self.random.integers(0, 2**63, (30, 150, 170), "u8")
        for chunks in ([], [1, 30, 150, 170], [1, 7, 64, 64]):
            self.write(values, "uint64", rounds=4, compression="deflate", chunks=chunks)
            with netcdf(self.path) as d:
                assert_array_equal(d["v"][0], values)
            for append in (False, True):
                with self.team.open(self.path, append) as f:
                    assert_array_equal(f.read("v", "uint64", values.shape, 0, rounds=3), values)

    def test_planes_of_noise_of_one_byte_and_of_repeats_in_any_order(self):
        size = 70_001  # more than a stored block holds
        planes = [self.random.integers(0, 256, size), np.zeros(size), np.full(size, 255), np.arange(size) // 9 % 256,
                  self.random.integers(0, 256, size), np.resize(self.random.integers(0, 256, 3001), size)]
        for level, turn in itertools.product((1, 3), range(len(planes))):
            values = np.roll(np.array(planes, "u1"), turn, axis=0)[:4].T.copy().view("u4").ravel()
            self.write(values, "uint", compression=f"deflate:{level}", chunks=[1, size])
            with h5py.File(self.path) as h:
                assert_array_equal(h["v"][0], values)
                noisy = sum(plane in (0, 4) for plane in np.roll(range(len(planes)), turn)[:4])
                self.assertLess(h["v"].id.get_storage_size(), (noisy + 0.8) * size)

    def test_planes_that_hardly_shrink_are_stored_as_far_as_that_adds_little(self):
        size = 40_000

        def stored_bytes(weak_planes, level):
            planes = self.random.integers(0, 256, (8, size), "u1")
            planes[7] = 0
            planes[7 - weak_planes:7] = self.random.integers(0, 192, (weak_planes, size), "u1")  # shrinks by 4%
            values = planes.T.copy().view("u8").ravel()
            self.write(values, "uint64", compression=f"deflate:{level}", chunks=[1, size])
            with h5py.File(self.path) as h:
                assert_array_equal(h["v"][0], values)
                return h["v"].id.get_storage_size(), len(zlib.compress(planes.tobytes(), 1))

        self.assertGreater(stored_bytes(1, 1)[0], 7 * size)
        self.assertLess(stored_bytes(1, 9)[0], 7 * size)
        ours, zlibs = stored_bytes(7, 1)
        self.assertLess(ours, 1.02 * zlibs)

    def test_smooth_and_periodic_planes_are_compressed_whichever_bytes_they_lack(self):
        size = 40_000
        others = np.delete(np.arange(256), 0x5A)  # the byte by which noise is searched for repeats
        for period in (others[:200].repeat(200), others[:200].repeat(3), self.random.choice(others[:200], 720)):
            planes = self.random.integers(0, 256, (8, size), "u1")
            planes[7] = np.resize(period, size)
            values = planes.T.copy().view("u8").ravel()
            self.write(values, "uint64", compression="deflate:1", chunks=[1, size])
            with h5py.File(self.path) as h:
                assert_array_equal(h["v"][0], values)
                self.assertLess(h["v"].id.get_storage_size(), 7.2 * size)

    def test_the_file_is_about_as_small_as_netcdf_cs(self):
        z, y, x = np.indices((10, 200, 200))
        field = 270 - z + 30 * np.sin(y / 70) + 9 * np.sin(x / 17) * np.cos(y / 11) + self.random.random(x.shape) / 10
        for kind in ("float", "double"):
            self.write(field.astype(TYPES[kind]), kind, compression="deflate:1")
            with netcdf(self.path.with_name("theirs.nc"), "w") as d:
                names = [d.createDimension(f"d{i}", n).name for i, n in enumerate(field.shape)]
                d.createVariable("v", TYPES[kind], names, zlib=True, complevel=1)[:] = field
            self.assertLess(self.path.stat().st_size, 1.03 * self.path.with_name("theirs.nc").stat().st_size)

    def test_land_is_compressed_wherever_it_lies_among_noise(self):
        for level, sea in itertools.product((1, 3), (slice(0, 100), slice(200, 300))):
            values = np.full((256, 512), 1e20, "f4")
            values[:, sea] = self.random.normal(280, 10, (256, 100))
            self.write(values, "float", compression=f"deflate:{level}", chunks=[1, 256, 512])
            with h5py.File(self.path) as h:
                assert_array_equal(h["v"][0], values)
                self.assertLess(h["v"].id.get_storage_size(), values[:, sea].nbytes)

    def test_one_wrong_bit_in_a_chunk_of_noise_is_noticed(self):
        values = self.random.integers(0, 2**32, 10_000, "u4")
        for codec in ("deflate", "zstd"):
            self.write(values, "uint", compression=codec)
            with h5py.File(self.path) as h:
                chunk = h["v"].id.get_chunk_info(0)
            content = bytearray(self.path.read_bytes())
            content[chunk.byte_offset + chunk.size // 3] ^= 1
            self.path.write_bytes(content)
            with self.team.open(self.path) as f, self.assertRaisesRegex(Refused, "variable 'v' .* is damaged"):
                f.read("v", "uint", values.shape, 0)

    def test_chunks_that_were_stored_without_some_filters_or_not_at_all(self):
        values = self.numbers((5, 100))
        shuffled = [row.view("u1").reshape(-1, 8).T.tobytes() for row in values]
        stored = [zlib.compress(shuffled[0]), zlib.compress(values[1].tobytes()), shuffled[2], values[3].tobytes()]
        values[4] = 7
        with h5py.File(self.path, "w") as h:
            v = h.create_dataset("v", (5, 100), "f8", chunks=(1, 100), compression="gzip", shuffle=True, fillvalue=7)
            for skipped, chunk in enumerate(stored):
                v.id.write_direct_chunk((skipped, 0), chunk, skipped)
        for append in (False, True):
            with self.team.open(self.path, append) as f:
                assert_array_equal(f.read("v", "double", (5, 100)), values)

    def test_zstd_chunks_are_frames_under_the_registered_filter(self):
        values = self.field((4, 500), "float")
        with self.team.create(self.path) as f:
            f.dimensions(y=4, x=500)
            f.variable("v", "float", ["y", "x"], compression="zstd:5", chunks=[2, 500])
            f.write("v", values)
            values[3, ::2] = -1
            f.put("v", values[3:, ::2], [3, 0], [1, 2])
        with h5py.File(self.path) as h:
            self.assertEqual(h["v"].id.get_create_plist().get_filter(1)[::2], (32015, (5,)))
            for row in (0, 2):
                skipped, frame = h["v"].id.read_direct_chunk((row, 0))
                planes = np.frombuffer(unzstd(frame, 4000), "u1").reshape(4, -1)
                self.assertEqual((skipped, planes.T.tobytes()), (0, values[row:row + 2].tobytes()))
        with self.team.open(self.path) as f:
            assert_array_equal(f.read("v", "float", (4, 500)), values)
            assert_array_equal(f.get("v", "float", [4, 500]), values)

    def test_bit_round_agrees_with_netcdf_c(self):
        for kind, bits, codec in (("float", 7, "deflate"), ("float", 22, "none"), ("double", 12, "deflate")):
            values = (self.field((1001,)) - 280).astype(TYPES[kind])
            values[5] = netCDF4.default_fillvals[TYPES[kind]]
            with self.team.create(self.path) as f:
                f.dimensions(x=1001)
                for name in ("written", "put"):
                    f.variable(name, kind, ["x"], compression=codec, keep_bits=bits)
                f.write("written", values)
                f.put("put", values)
            with netcdf(self.path, "a") as d:
                d.createVariable("theirs", TYPES[kind], "x", significant_digits=bits, quantize_mode="BitRound")
                d["theirs"][:] = values
            with netcdf(self.path) as d:
                self.assertEqual(d["written"].quantization(), (bits, "BitRound"))
                self.assertFalse(np.array_equal(d["theirs"][:], values))
                assert_array_equal([d["written"][:], d["put"][:]], [d["theirs"][:]] * 2)

    def test_bit_round_spares_special_values(self):
        values = np.float32([np.inf, -np.inf, np.nan, np.finfo("f4").max, 0, -0.0])
        self.write(values, "float", keep_bits=3)
        with netcdf(self.path) as d:
            self.assertEqual(d["v"][0].tobytes(), values.tobytes())

    def test_compression_that_is_asked_for_after_other_data(self):
        values = self.field((3, 3000))
        with self.team.create(self.path) as f:
            f.dimensions(time=None, x=3000)
            f.variable("plain", "double", ["time", "x"])
            f.variable("packed", "double", ["time", "x"])
            f.variable("scalar", "double", [], compression="deflate")
            f.write("plain", values[0], 0)
            f.ask("encode", name="packed", compression="deflate")
            f.write("plain packed", values[2], 2)
            f.put("scalar", np.array(4.0))
            assert_array_equal(f.read("packed", "double", (3000,), 1), [netCDF4.default_fillvals["f8"]] * 3000)
        with netcdf(self.path) as d:
            assert_array_equal([d["plain"][0], d["plain"][2], d["packed"][2]], values[[0, 2, 2]])
            self.assertEqual((d["packed"].filters()["zlib"], d["scalar"][...]), (True, 4))


class CompressionOnThreads(Compression):
    """One aggregator has all the cores, and here the room to use them."""

    aggregators = 1
    scratch = 32 << 20


if __name__ == "__main__":
    unittest.main()
