"""Stripes, file sizes, memory, and running out of space. MILLRACE_SOAK_OPENS lengthens the test for leaks."""

import os
import resource
import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Aggregators, Case, Refused, netcdf

MIB = 1 << 20
UNDER_ASAN = "ASAN_OPTIONS" in os.environ


class Placement(Case):
    def write(self, shape, stripe=MIB, **encoding):
        """Returns the shape and the offsets of the chunks, and the file's size over that of its values."""
        values = self.numbers(shape)
        with self.team.create(self.path, stripe) as f:
            names = [f"d{i}" for i in range(len(shape))]
            f.dimensions(time=None, **dict(zip(names, shape)))
            for name in "ab":
                f.variable(name, "double", ["time", *names], **encoding)
            for record in range(2):
                f.write("a b", values, record)
        with h5py.File(self.path) as h:
            assert_array_equal(h["b"][1], values)
            offsets = [h[name].id.get_chunk_info(i).byte_offset
                       for name in "ab" for i in range(h[name].id.get_num_chunks())]
            return h["a"].chunks, np.array(offsets), self.path.stat().st_size / (4 * values.nbytes)

    def test_large_chunks_start_on_stripes_and_fill_them(self):
        for shape, stripe in (((25, 200, 200), MIB), ((1_000_003,), 65536), ((72, 21600), MIB)):
            _, offsets, inflation = self.write(shape, stripe)
            assert_array_equal(offsets % stripe, 0)
            self.assertLess(inflation, 1.1)

    def test_chunks_are_the_shares_where_those_fit_the_stripes(self):
        chunks, _, _ = self.write((36, 128, 256))
        self.assertEqual(chunks, (1, 12, 128, 256))

    def test_records_or_chunks_of_just_over_a_stripe_do_not_inflate_the_file(self):
        for encoding in ({}, {"chunks": [1, 135_000]}):
            _, _, inflation = self.write((135_000,), **encoding)
            self.assertLess(inflation, 1.02)

    def test_a_long_dimension_takes_no_room(self):
        with self.team.create(self.path) as f:
            f.dimensions(early=2**33, x=2)
            f.variable("v", "double", ["x"])
            f.write("v", np.ones(2))
            f.dimensions(late=2**33)
        self.assertLess(self.path.stat().st_size, 50_000)
        self.assertLess(self.path.stat().st_blocks * 512, 60_000)


class Memory(Case):
    aggregators = 1  # the tests start their own

    def test_opening_leaks_nothing(self):
        opens = int(os.environ.get("MILLRACE_SOAK_OPENS", 500))
        with Aggregators(2) as team:
            with team.create(self.path) as f:
                f.dimensions(time=None, x=3)
                f.variable("v", "float", ["time", "x"])
                f.attribute("v", "words", np.array(["a" * 5000, "b"], object))
                f.write("v", np.float32([1, 2, 3]), 0)

            def use_after(times):
                team.ask("cycle", path=str(self.path), times=times, append=False)
                team.ask("cycle", path=str(self.path), times=times // 10, append=True)
                return team.status("VmRSS"), [len(os.listdir(f"/proc/{pid}/fd")) for pid in team.ask("processes")]

            before, after = use_after(100), use_after(opens)
            if not UNDER_ASAN:  # which holds freed memory back
                self.assertLess(max(after[0] - before[0]), 1536)
            self.assertEqual(after[1], before[1])


class Limits(Case):
    aggregators = 1

    def begin(self, team, **encoding):
        self.values = self.numbers((300_000,))
        f = team.create(self.path)
        f.dimensions(time=None, x=300_000)
        f.variable("v", "double", ["time", "x"], **encoding)
        f.write("v", self.values, 0)
        return f

    @staticmethod
    def limit_files(team, size):
        for pid in team.ask("processes"):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def test_no_room_for_a_record_leaves_the_earlier_ones(self):
        with Aggregators(2) as team:
            for compression in ("none", "deflate"):
                f = self.begin(team, compression=compression)
                self.limit_files(team, 9 * MIB)
                with self.assertRaisesRegex(Refused, "out.nc.*File too large") as caught:
                    for record in range(1, 9):
                        f.write("v", self.values, record)
                self.assertFalse(caught.exception.cannot_shut_down)
                self.assertRaises(Refused, f.ask, "close")
                with netcdf(f"{self.path}.partial") as d:
                    assert_array_equal(d["v"][:record], [self.values] * record)

    @unittest.skipIf(UNDER_ASAN, "ASan ends a process that runs out of memory")
    def test_no_memory_for_merging_a_chunk_leaves_no_sender_waiting(self):
        noise = np.random.default_rng(1).integers(0, 2**63, 9_000_000)
        with Aggregators(2) as team:
            self.begin(team, compression="deflate").ask("close")  # starts the threads
            f = team.create(self.path)
            f.dimensions(x=noise.size + 1)
            f.variable("v", "int64", ["x"], compression="deflate", chunks=[noise.size + 1])
            room = int(team.status("VmData")[0]) * 1024 + 4 * noise.nbytes
            resource.prlimit(team.ask("processes")[0], resource.RLIMIT_DATA, (room, resource.RLIM_INFINITY))
            with self.assertRaisesRegex(Refused, "out.nc.*out of memory"):
                f.write("v", np.append(noise, 0), rounds=2)
            self.assertRaises(Refused, f.ask, "close")

    def test_a_write_that_fails_on_one_aggregator_fails_the_file_and_spares_the_server(self):
        team = Aggregators(2)
        f = self.begin(team)
        f.write("v", self.values, 0)  # which claims all that another rewriting could need
        self.limit_files(team, 2 * MIB)
        with self.assertRaisesRegex(Refused, "out.nc.*cannot write variable 'v'") as caught:
            f.write("v", self.values, 0)
        self.assertFalse(caught.exception.cannot_shut_down)
        self.assertRaises(Refused, f.ask, "close")
        team.end()


if __name__ == "__main__":
    unittest.main()
