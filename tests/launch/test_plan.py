"""plan: its counts against a walk through every cell, and its advice."""
import json
import re

import numpy as np

from harness import CommandTest, open_raw, text_map

MIB = 2**20


class Plan(CommandTest):
    def plan(self, *arguments):
        return json.loads(self.millrace("plan", "--json", *arguments).stdout)

    def cells_of_ranks(self, *arguments):
        self.millrace("decomp", arguments[0], "listed.dat", *arguments[1:])
        rows = (self.directory / "listed.dat").read_text().splitlines()[3::2]
        return [np.array([int(word) - 1 for word in row.split() if word != "0"], int) for row in rows]

    def test_loads_and_connections_are_those_of_the_listed_cells(self):
        ranks = [[69, -1, 0], [], *[[n, 60 - n] for n in range(1, 11)]]
        (self.directory / "map.dat").write_text(text_map((7, 10), ranks))
        grid = ["--shape", "4x7x10", "--clients", 12]
        homes = np.arange(12) * 5 // 12
        for source in ["block", "roundrobin", "tile", "map.dat"]:
            cells = np.array([np.bincount(mine // 56, minlength=5) for mine in self.cells_of_ranks(source, *grid)])
            at_home = homes[:, None] == np.arange(5)
            for rearranger, sent in [("box", cells), ("subset", at_home * cells.sum(axis=1)[:, None])]:
                with self.subTest(source=source, rearranger=rearranger):
                    plan = self.plan("--decomp", source, *grid, "--vars", 3, "--type", "float", "--aggregators", 5,
                                     "--rearranger", rearranger)
                    linked = (sent > 0) | at_home
                    self.assertEqual(plan["received_bytes"], (12 * sent.sum(axis=0)).tolist())
                    self.assertEqual(plan["connections"], linked.sum(axis=0).tolist())
                    self.assertEqual(plan["client_connections"], linked.sum(axis=1).max())
                    self.assertEqual(sum(plan["written_bytes"]), 12 * 280)

    def test_accumulators_are_counted_for_the_rank_with_most_cells(self):
        (self.directory / "map.dat").write_text(text_map((10,), [[0, 1], [2, 3, 4, 5, 6], [7]]))
        run = ["--decomp", "map.dat", "--vars", 3, "--type", "float"]
        self.assertEqual(self.plan(*run)["accumulator_bytes"], 3 * 5 * 12)
        self.assertRegex(self.millrace("plan", *run).stdout, "180 bytes more for each stream of means")

    def test_writers_get_whole_stripes(self):
        plan = self.plan("--shape", 10 * MIB // 8, "--vars", 1, "--aggregators", 3, "--stripe-size", "1MiB")
        self.assertEqual(plan["written_bytes"], [3 * MIB, 4 * MIB, 3 * MIB])

    def test_a_hundred_thousand_ranks_load_a_thousand_aggregators_evenly(self):
        for pattern, format_name, rearranger in [("block", "cdf5", "box"), ("tile", "netcdf4", "subset")]:
            plan = self.plan("--clients", 100000, "--aggregators", 1000, "--shape", "80x3600x7200", "--vars", 20,
                             "--decomp", pattern, "--format", format_name)
            self.assertEqual(plan["rearranger"], rearranger)
            self.assertLessEqual(max(plan["connections"]), 512)
            for loads in [plan["received_bytes"], plan["written_bytes"]]:
                self.assertEqual(sum(loads), 20 * 80 * 3600 * 7200 * 8)
                np.testing.assert_allclose(loads, np.mean(loads), rtol=0.1)

    def test_the_advice_hides_the_output_when_that_can_be_done(self):
        run = ["--clients", 100, "--shape", "100x1000x1000", "--vars", 50, "--interval", "10s"]  # 40 GB
        advised = self.plan(*run)
        self.assertEqual((advised["aggregators"], advised["stripe_count"]), (8, 16))
        self.assertAlmostEqual(advised["store_s"], 5, delta=0.5)
        self.assertAlmostEqual(advised["blocked_s"], 1 - 64 * MIB / 400e6, delta=0.08)  # what the network takes
        self.assertGreater(self.plan(*run, "--memory", advised["memory"] // 2)["blocked_s"], advised["blocked_s"])
        self.assertAlmostEqual(self.plan(*run, "--staging", "1GiB")["blocked_s"], 0.1)  # one copy
        slow = self.plan(*run, "--storage-bandwidth", "2GB/s")
        np.testing.assert_allclose([slow["aggregators"], slow["store_s"], slow["blocked_s"]], [2, 20, 10], rtol=0.1)
        self.assertRegex(self.millrace("plan", *run, "--stripe-count", 1).stdout,
                         r"(?s)--aggregators 1 .*stored in 80.000 s, limited by --target-bandwidth.*pace of its output")

    def test_no_memory_is_advised_that_saves_no_time(self):
        run = ["--clients", 100, "--shape", "100x1000x1000", "--vars", 50, "--storage-bandwidth", "1GB/s"]
        advised = self.plan(*run, "--interval", "2s")
        self.assertEqual((advised["memory"], advised["limited_by"]), (256 * MIB, "--storage-bandwidth"))
        self.assertEqual(self.plan(*run, "--interval", "2s", "--memory", "16GiB")["blocked_s"], advised["blocked_s"])

    def test_the_staging_that_is_suggested_does_what_is_said(self):
        run = ["plan", "--clients", 100, "--shape", "100x1000x1000", "--vars", 50]
        table = self.millrace(*run).stdout
        staging, seconds = re.search(r"--staging (\w+), an output blocks for (\S+)", table).groups()
        self.assertRegex(self.millrace(*run, "--staging", staging, "--jobs", 2).stdout,
                         rf"(?s)--jobs 2 --staging {staging}\n.*blocks for +{seconds} s[^\n]*\n$")

    def test_bits_are_not_taken_for_bytes(self):
        self.assertEqual(self.plan("--network-bandwidth", "1Gbit/s"), self.plan("--network-bandwidth", "125MB/s"))
        for rate in ["100Gb/s", "100Gbps"]:
            self.refused("plan", "--network-bandwidth", rate, saying="bits or bytes", status=2)

    def test_a_template_is_read_without_starting_the_planned_server(self):
        with open_raw(self.directory / "template.nc", "w") as template:
            template.createDimension("t", None)
            template.createDimension("x", 1000)
            template.createVariable("t", "f8", ("t",))
            template.createVariable("h", "f4", ("t", "x"))
        plan = self.plan("--like", "template.nc", "--aggregators", 1000, "--clients", 1000)
        self.assertEqual(plan["received_bytes"], [4 + 8] + [4] * 999)

    def test_what_cannot_be_planned_is_refused(self):
        self.refused("plan", "--storage-bandwidth", "100", saying="give the unit", status=2)
        self.refused("plan", "--interval", "0", saying="--interval.*minimum", status=2)
        self.refused("plan", "--clients", 4000000, "--aggregators", 60000, "--shape", "10000000x100000", "--decomp",
                     "random", saying="limit of a plan")
