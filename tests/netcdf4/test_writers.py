"""Which aggregator moves which bytes of a file, as strace sees it."""

import collections
import os
import re
import unittest

import h5py
import numpy as np
from numpy.testing import assert_array_equal

from storage_worker import Aggregators, Case, netcdf

Call = collections.namedtuple("Call", "aggregator name begin end")
CALL = re.compile(r"(\d+) +(pwrite64|pread64|fsync)\(\d+<[^>]*/out\.nc[^>]*>(?:, .*, (\d+), (\d+))?\) += \d")


def whole_lines(log):
    """Joins the two halves of each call that strace had to interrupt."""
    begun = {}
    for line in log.splitlines():
        thread = line.split()[0]
        if line.endswith("<unfinished ...>"):
            begun[thread] = line.removesuffix(" <unfinished ...>")
        else:
            yield begun.pop(thread, "") + line.split("resumed>")[-1]


@unittest.skipIf("ASAN_OPTIONS" in os.environ, "LeakSanitizer cannot run under strace")
class Writers(Case):
    aggregators = 1  # the tests start their own

    def trace(self, work, **bounds):
        """The calls that three aggregators make on the file during `work`, in the order in which they end."""
        log = self.path.with_name("log")
        strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-s0", "-e", "pwrite64,pread64,fsync", "-o", log]
        with Aggregators(3, wrapper=strace, **bounds) as team:
            work(team)
            ranks = {thread: rank for rank, pid in enumerate(team.ask("processes"))
                     for thread in os.listdir(f"/proc/{pid}/task")}
        found = (match.groups("0") for match in map(CALL.match, whole_lines(log.read_text())) if match)
        return [Call(ranks[thread], name, int(at), int(at) + int(size)) for thread, name, size, at in found]

    def test_each_stores_its_part_of_a_compressed_file_to_which_others_append(self):
        values = self.numbers((4, 12, 128, 256))

        def work(team):
            with team.create(self.path) as f:
                f.dimensions(time=None, z=12, y=128, x=256)
                f.variable("packed", "double", ["time", "z", "y", "x"], compression="deflate:1")
                f.variable("plain", "double", ["time", "z", "y", "x"])
                for record in range(2):
                    f.write("packed plain", values[record], record)

        calls = self.trace(work)
        with h5py.File(self.path) as h:
            for name in ("packed", "plain"):
                chunks = [h[name].id.get_chunk_info(i) for i in range(h[name].id.get_num_chunks())]
                stored = np.zeros(3)
                for call in (call for call in calls if call.name == "pwrite64"):
                    stored[call.aggregator] += sum(
                        max(0, min(call.end, c.byte_offset + c.size) - max(call.begin, c.byte_offset)) for c in chunks)
                self.assertEqual(stored.sum(), h[name].id.get_storage_size())
                self.assertGreater(stored.min(), stored.sum() / 4)
        with netcdf(self.path, "a") as d:
            d["packed"][2] = d["plain"][2] = values[2]
        with h5py.File(self.path, "a") as h:
            for name in ("packed", "plain"):
                h[name].resize(4, axis=0)
                h[name][3] = values[3]
        with netcdf(self.path) as d, h5py.File(self.path) as h:
            assert_array_equal([d["packed"][:], d["plain"][:], h["packed"], h["plain"]], [values] * 4)

    def test_each_byte_of_values_or_fill_is_written_once(self):
        def work(team):
            with team.create(self.path) as f:
                f.dimensions(time=None, x=300_000)
                f.variable("fixed", "double", ["x"])
                f.variable("records", "double", ["time", "x"])
                f.variable("series", "double", ["time", "x"], chunks=[4, 50_000])
                f.write("fixed", self.numbers((300_000,)))
                for record in range(3):
                    f.write("records series", self.numbers((300_000,)), record, rounds=2)

        written = sum(call.end - call.begin for call in self.trace(work) if call.name == "pwrite64")
        self.assertAlmostEqual(written, (1 + 3 + 4) * 300_000 * 8, delta=50_000)

    def test_long_runs_of_compressed_chunks_share_no_stripe(self):
        def work(team):
            with team.create(self.path, stripe=4096) as f:
                f.dimensions(x=600_000)
                f.variable("v", "double", ["x"], compression="deflate:1", chunks=[20_000])
                f.write("v", self.numbers((600_000,)))

        writers = collections.defaultdict(set)
        for call in self.trace(work):
            if call.name == "pwrite64" and call.end - call.begin > 100_000:
                for stripe in range(call.begin // 4096, (call.end + 4095) // 4096):
                    writers[stripe].add(call.aggregator)
        self.assertEqual({len(each) for each in writers.values()}, {1})

    def test_new_records_and_puts_need_no_flush(self):
        def work(team):
            with team.create(self.path) as f:
                f.dimensions(time=None, x=3000)
                f.variable("time", "double", ["time"])
                f.variable("plain", "double", ["time", "x"])
                f.variable("packed", "double", ["time", "x"], compression="deflate")
                f.variable("series", "double", ["time", "x"], compression="deflate", chunks=[2, 1000])
                for record in range(5):
                    f.write("plain series packed", self.numbers((3000,)), record, shift=record)
                    f.put("time", np.float64([record]), [record])

        calls = self.trace(work)
        last_write = max(i for i, call in enumerate(calls) if call.name == "pwrite64" and call.aggregator != 0)
        self.assertNotIn("fsync", [call.name for call in calls[:last_write]])

    def test_closing_flushes_a_merged_chunk_before_the_index_names_it(self):
        with self.team.create(self.path) as f:
            f.dimensions(time=None)
            f.variable("v", "double", ["time"], compression="deflate")
            f.put("v", np.float64([1]))

        def work(team):
            with team.open(self.path, append=True) as f:
                f.put("v", np.float64([2]), [1])

        calls = [call for call in self.trace(work) if call.aggregator == 0 and call.name != "pread64"]
        with h5py.File(self.path) as h:
            address = h["v"].id.get_chunk_info(0).byte_offset
        merged = next(i for i, call in enumerate(calls) if call.begin == address)
        self.assertEqual(calls[merged + 1].name, "fsync")

    def test_bytes_are_flushed_before_another_aggregator_touches_them(self):
        calls = self.trace(lambda team: rewrite_at_random(self, team, 150), files=1, datasets=3, scratch=1 << 20)
        cached_by = np.full(max(call.end for call in calls), -1, "i1")
        for call in calls:
            if call.name == "fsync":
                cached_by[cached_by == call.aggregator] = -1
                continue
            self.assertLessEqual(set(np.unique(cached_by[call.begin:call.end])), {-1, call.aggregator}, call)
            if call.name == "pwrite64":
                cached_by[call.begin:call.end] = call.aggregator
        self.assertEqual({(call.aggregator, call.name) for call in calls},
                         {(rank, name) for rank in range(3) for name in ("pwrite64", "pread64", "fsync")})


def rewrite_at_random(case, team, steps):
    """Writes, rewrites and reads records of one file, from another aggregator each time."""
    encodings = {"plain": {}, "tiled": {"chunks": [2, 7, 40]}, "packed": {"compression": "deflate"},
                 "bands": {"compression": "deflate", "chunks": [1, 5, 100]},
                 "series": {"compression": "deflate", "chunks": [3, 10, 50]}}
    expected = {name: np.full((4, 30, 100), -1.0) for name in encodings}
    with team.create(case.path, stripe=4096) as f, team.create(case.path.with_name("other.nc")) as other:
        f.dimensions(time=None, y=30, x=100)
        for name, encoding in encodings.items():
            f.variable(name, "double", ["time", "y", "x"], **encoding)
            f.attribute(name, "_FillValue", np.float64([-1]))
        f.write(" ".join(encodings), expected["plain"][3], 3)
        for step in range(steps):
            name = str(case.random.choice(list(encodings)))
            action, record, shift, rounds, digits = case.random.integers([0, 0, 0, 1, 0], [12, 4, 3, 3, 9]).tolist()
            values = case.numbers((30, 100)).round(digits)  # so that a chunk changes its size
            if action < 6:
                f.write(name, values, record, rounds, shift)
                expected[name][record] = values
            elif action < 8:
                assert_array_equal(f.read(name, "double", (30, 100), record, rounds, shift), expected[name][record])
            elif action == 8:
                f.put(name, values[None, :9, ::rounds], [record, 3, 0], [1, 1, rounds])
                expected[name][record, 3:12, ::rounds] = values[:9, ::rounds]
            elif action == 9:
                assert_array_equal(f.get(name, "double", [4, 30, 100]), expected[name])
            else:
                f.attribute("", f"note{step % 3}", np.array(["x" * 900 * digits], object))
                (f if action == 10 else other).ask("sync")
    with netcdf(case.path) as d:
        for name, values in expected.items():
            assert_array_equal(d[name][:], values)


if __name__ == "__main__":
    unittest.main()
