"""Windows and file names in every calendar, judged by cftime and xarray; and `millrace streams`."""
import datetime
import re

import cftime
import numpy as np
import xarray
from harness import open_raw
from stream_harness import DAY, HOUR, StreamTest, drive, samples

CALENDARS = ["noleap", "360_day", "all_leap", "julian", "proleptic_gregorian", "standard"]


def date(calendar, year, month=1, day=1, hour=0):
    return cftime.datetime(year + (month - 1) // 12, (month - 1) % 12 + 1, day, hour, calendar=calendar,
                           has_year_zero=None if calendar in ("julian", "standard") else True)


class Calendars(StreamTest):
    def run_days(self, days, **options):
        return self.run_model(drive({"T": samples(days)}, DAY, **options), ranks=1)[0]

    def bounds(self, path):
        with open_raw(path) as file:
            time = file["time"]
            zero = None if time.calendar in ("julian", "standard") else True
            return cftime.num2date(file["time_bnds"][:], time.units, time.calendar, has_year_zero=zero).tolist()

    def test_xarray_joins_the_monthly_means_of_each_calendar(self):
        self.write_streams('file = "{case}.{start:%Y-%m}.nc"\nevery = "1 month"\nsplit = "1 year"\nfields = ["T"]')
        for calendar in CALENDARS:
            edges = [date(calendar, 1899, 11, 16)] + [date(calendar, 1899, month) for month in range(12, 28)]
            days = [(edge - edges[0]).days for edge in edges]
            self.run_days(days[-1], calendar=calendar, start="1899-11-16", keys={"case": calendar})
            paths = sorted(self.directory.glob(f"{calendar}.*"))
            with self.subTest(calendar), xarray.open_mfdataset(paths, use_cftime=True) as joined:
                self.assertEqual([path.name.split(".")[1] for path in paths], ["1899-11", "1900-01", "1901-01"])
                self.assertEqual(joined["time_bnds"].values.tolist(), [list(pair) for pair in zip(edges, edges[1:])])
                self.assertEqual(list(joined["time"].values), [a + (b - a) / 2 for a, b in zip(edges, edges[1:])])
                expected = [samples(days[-1])[a:b].mean(0) for a, b in zip(days, days[1:])]
                np.testing.assert_allclose(joined["T"].values, expected, rtol=1e-6)

    def test_year_0_and_years_past_9999(self):
        self.write_streams('file = "{case}{start:%Y}.nc"\nevery = "1 month"\nsplit = "1 year"\nfields = ["T"]')
        for calendar, year in [("noleap", 0), ("proleptic_gregorian", 0), ("360_day", 9999), ("julian", 100000),
                               ("standard", 40100), ("proleptic_gregorian", 199600)]:
            with self.subTest(calendar, year=year):
                case = f"{calendar}.{year}."
                edges = [date(calendar, year, month) for month in range(2, 15)]
                end = self.run_days((edges[-1] - edges[0]).days, calendar=calendar, start=f"{year}-2-1",
                                    keys={"case": case})
                self.assertEqual(end, f"{year + 1:04}-02-01 00:00:00")
                self.assertEqual(self.bounds(f"{case}{year:04}.nc") + self.bounds(f"{case}{year + 1:04}.nc"),
                                 [list(pair) for pair in zip(edges, edges[1:])])

    def test_months_from_31_january_do_not_drift(self):
        self.write_streams('file = "out.nc"\nevery = "1 month"\nanchor = "start"\nfields = ["T"]')
        self.run_days(121, calendar="standard", start="2000-01-31")
        self.assertEqual([(end.month, end.day) for _, end in self.bounds("out.nc")],
                         [(2, 29), (3, 31), (4, 30), (5, 31)])

    def test_anchors_and_periods(self):
        self.write_streams('file = "calendar.nc"\nevery = "6 hours"\nfields = ["T"]',
                           'file = "start.nc"\nevery = "360 Minutes"\nanchor = "start"\nfields = ["T"]',
                           'file = "steps.{start:%Y-%j-%s}.nc"\nevery = "5 steps"\nsplit = "10 steps"\nfields = ["T"]')
        self.run_model(drive({"T": samples(15)}, start="0001-01-01 04:00"))
        ends = {name: [end.hour for _, end in self.bounds(name)] for name in self.files() if name.endswith(".nc")}
        self.assertEqual(ends, {"calendar.nc": [6, 12, 18], "start.nc": [10, 16], "steps.0001-001-14400.nc": [9, 14],
                                "steps.0001-001-50400.nc": [19]})

    def test_steps_of_a_tenth_of_a_second_add_up_exactly(self):
        self.write_streams('file = "out.nc"\nevery = "30 seconds"\nfields = ["T"]')
        for step in 0.1, np.float32(0.1):
            model = drive({"T": samples(600)}, step, calendar="standard", start=datetime.datetime(2000, 1, 1))
            with self.warnings():
                self.assertEqual(self.run_model(model, ranks=1), ["2000-01-01 00:01:00"])
            self.assertEqual(self.stored("out.nc", "time_bnds").tolist(), [[0, 30], [30, 60]])

    def test_steps_that_are_not_whole_microseconds_meet_the_hour(self):
        self.write_streams('file = "{case}.nc"\nevery = "1 hour"\ntype = "double"\nfields = ["T"]')
        uneven = np.random.default_rng(0).dirichlet(np.ones(108)) * HOUR
        values = samples(216)
        for case, steps in [("double", [100 / 3] * 216), ("single", [np.float32(100 / 3)] * 216),
                            ("uneven", [*uneven, *uneven])]:
            with self.subTest(case):
                options = {"keys": {"case": case}, "checkpoint": "state"}
                for first, end in (0, 1), (1, 2), (2, 6), (6, 7), (7, 216):
                    self.run_model(drive({"T": values[first:end]}, steps[first:end], **options), ranks=1)
                    options["restart"] = "state"
                self.assertEqual(self.stored(f"{case}.nc", "time_bnds").tolist(), [[0, HOUR], [HOUR, 2 * HOUR]])
                expected = np.average(values.reshape(2, 108, -1), 1, np.array(steps[:108], "f8"))
                np.testing.assert_allclose(self.stored(f"{case}.nc", "T").reshape(2, -1), expected, rtol=1e-9)
        for step in "100/3", 100 / 3:
            listing = self.millrace("streams", "output.toml", "--length", "1 year", "--step", step)
            self.assertIn("8784 records", listing.stdout)

    def test_units_may_be_short(self):
        for every, records in [("5d", 72), ("1mo", 12), ("1y", 1), ("720 h", 12), ("43200min", 12), ("2592000s", 12),
                               ("30ts", 12)]:
            self.write_streams(f'file = "out.nc"\nevery = "{every}"\nfields = ["T"]')
            listing = self.millrace("streams", "output.toml", "--length", "1 year", "--calendar", "360_day",
                                    "--step", DAY)
            self.assertIn(f"out.nc  {records} record", listing.stdout)
        self.write_streams('file = "out.nc"\nevery = "5m"\nfields = ["T"]')
        self.refused("streams", "output.toml", saying="'m' is not a unit of time; choose from .*minutes.*months")

    def test_the_command_lists_what_a_model_then_writes(self):
        self.write_streams('file = "{case}.{start:%Y-%m}.nc"\nevery = "7 days"\nsplit = "1 month"\nfields = ["T"]',
                           """file = "{field}.{start}.nc"
                              every = "40 steps"
                              split = "30 days"
                              operation = "instant"
                              initial = true
                              fields = ["T", { name = "U", from = "T" }]""")
        listing = self.millrace("streams", "output.toml", "--calendar", "all_leap", "--start", "0004-01-20", "--length",
                                "3 months", "--step", 6 * HOUR, "--key", "case=a").stdout
        values = samples(91 * 4)
        with self.warnings() as warnings:
            self.run_model(drive({"T": values}, 6 * HOUR, initial={"T": values[0]}, calendar="all_leap",
                                 start="0004-01-20", keys={"case": "a"}))
        written = {name: len(self.stored(name, "time")) for name in self.files() if name.endswith(".nc")}
        self.assertGreater(len(written), 8)
        self.assertEqual({name: int(count) for name, count in re.findall(r"(\S+)  (\d+) record", listing)}, written)
        self.assertIn(re.search("window from (.*) is unfinished", listing)[1] + " is unfinished", warnings[0])

    def test_the_command_checks_a_file(self):
        self.write_streams('file = "{case}.nc"\nevery = "1 day"\nfields = ["T"]')
        self.assertIn("{case}.nc: 1 field, every 1 day", self.millrace("streams", "output.toml").stdout)
        self.refused("streams", "output.toml", "--length", "1 year", "--step", 7000, saying="line 3: .*7000 s cannot")
        self.refused("streams", "output.toml", "--length", "9 steps", saying="--length counts steps")
        self.refused("streams", "output.toml", "--calendar", "lunar", saying="choose from noleap", status=2)
        self.write_streams('file = "out.nc"\nevery = "1 day"\nfeilds = ["T"]')
        self.refused("streams", "output.toml", saying="output.toml, line 4: 'feilds' .* nearest name is 'fields'")
