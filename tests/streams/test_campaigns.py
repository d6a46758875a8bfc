"""Campaigns of several jobs that are repeated, edited, or started without their checkpoint."""
import contextlib
import os
import pathlib
import shutil
import sys

import millrace
import numpy as np
from harness import open_raw
from stream_harness import DAY, DIMENSIONS, HOUR, SHAPE, Rank, StreamTest, drive, samples
from weight_files import make_weights

HOURLY = 'file = "h.{start:%Y-%j-%H}.nc"\nevery = "1 hour"\nsplit = "12 hours"\nfields = ["T"]'
YEARLY = 'name = "year"\nfile = "{start:%Y}.nc"\nevery = "1 year"\ntype = "double"\nfields = ["T"]'
SINGLE = 'name = "single"\nfile = "out.nc"\nevery = "2 hours"\nfields = ["T"]'
FIRST, SECOND = "h.0001-001-00.nc", "h.0001-001-12.nc"


def counting(first, last, add=0, names="T", **options):
    """Step n sends n + add."""
    return drive(dict.fromkeys(names, [np.full(SHAPE, float(n + add)) for n in range(first, last + 1)]), **options)


class Campaigns(StreamTest):
    def run_job(self, body, **options):
        with self.warnings() as self.said:
            self.run_model(body, **options)

    def series(self, pattern, name="T"):
        return [value for path in sorted(self.directory.glob(pattern))
                for value in self.masked(path, name)[:, 0, 0].tolist()]

    def contents(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}

    def assert_refused_unchanged(self, body, saying):
        before = self.contents()
        with self.warnings():
            self.assert_refused(body, saying)
        self.assertEqual(self.contents(), before)

    def clear(self):
        for path in self.directory.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def eighteen_hours(self, stream=HOURLY):
        self.write_streams(stream)
        self.run_job(counting(1, 3, checkpoint="3.state"))
        self.run_job(counting(4, 18, restart="3.state", checkpoint="18.state"))

    def test_a_job_that_forgets_its_checkpoint_is_refused(self):
        by_hour = HOURLY.replace("12 hours", "1 hour")
        for streams in [[HOURLY], [SINGLE], [SINGLE + '\noperation = "instant"\nformat = "cdf5"'],
                        [HOURLY.replace("h.", "{field}/")], [by_hour, YEARLY]]:
            with self.subTest(streams):
                self.clear()
                self.write_streams(*streams)
                self.run_job(counting(1, 6, checkpoint="state"))
                self.assert_refused_unchanged(counting(7, 12, start="0001-01-01 06:00"),
                                              "line .: .*nc' has records from before 0001-01-01 06:00:00.*`restart`")

    def test_a_model_without_checkpoints_goes_on_in_new_files_between_windows(self):
        self.write_streams(HOURLY, 'file = "once.nc"\nevery = "once"\nfields = ["T"]')
        self.run_job(counting(1, 12))
        self.run_job(counting(13, 14, start="0001-01-01 12:00"))
        self.assertEqual(self.series("h.*"), list(range(1, 15)))
        self.assertEqual([self.stored(name, "T")[0, 0] for name in ("once.nc.displaced1", "once.nc")], [1, 13])

    def test_a_repeat_sets_later_records_aside_until_it_has_stored_them_again(self):
        for keys in 'format = "cdf1"', 'compression = "deflate"\nkeep-bits = 12':
            with self.subTest(keys):
                self.clear()
                self.eighteen_hours(f"{HOURLY}\n{keys}")
                shutil.copy(FIRST, "original")
                self.run_job(counting(4, 6, 100, restart="3.state", checkpoint="6.state"), ranks=3)
                self.assertEqual(self.series("*.nc"), [1, 2, 3, 104, 105, 106])
                self.assertEqual(self.series("*.displaced1"), list(range(1, 19)))
                self.assertEqual(len(self.said), 1)
                self.assertIn(f"'{FIRST}.displaced1', '{SECOND}.displaced1'", self.said[0])
                self.assert_same_file("original", f"{FIRST}.displaced1")
                self.run_job(counting(7, 17, 100, restart="6.state", checkpoint="17.state"))
                self.assertEqual(self.series("*.displaced*"), list(range(13, 19)))
                self.run_job(counting(18, 18, 100, restart="17.state"))
                self.assertEqual(self.series("h.*"), [1, 2, 3, *range(104, 119)])

    def test_large_records_are_kept_when_a_file_is_shortened(self):
        self.write_streams(SINGLE.replace("2 hours", "1 hour") + '\ncompression = "deflate:1"')
        values = samples(5, (3, 12000))
        options = {"shape": (3, 12000)}
        self.run_job(drive({"T": values[:2]}, checkpoint="state", **options))
        self.run_job(drive({"T": values[2:4]}, restart="state", **options))
        self.run_job(drive({"T": values[4:]}, restart="state", **options), ranks=3)
        np.testing.assert_array_equal(self.stored("out.nc", "T"), values[[0, 1, 4]].astype("f4"))
        with open_raw("out.nc") as file:
            self.assertTrue(file["T"].filters()["zlib"])

    def test_a_run_from_a_files_first_instant_and_a_second_first_run_lose_nothing(self):
        self.write_streams(HOURLY)
        self.run_job(counting(1, 12, checkpoint="state"))
        self.run_job(counting(13, 18, restart="state"))
        self.run_job(counting(13, 13, 100, restart="state"))
        self.assertEqual((self.series(SECOND), self.series("*.displaced*")), ([113], list(range(13, 19))))
        self.run_job(counting(1, 2, 200))
        self.assertEqual((self.series("*.nc"), self.series("*.displaced*")), ([201, 202], [*range(1, 19), 113]))
        self.run_job(counting(1, 18, 300))
        self.assertEqual(self.files(), [FIRST, SECOND, "output.toml", "state"])

    def test_a_displaced_file_stays_while_a_field_is_missing_in_its_place(self):
        both, only_t = SINGLE.replace('"T"', '"T", "U"'), SINGLE
        for repeated, checkpoint in (only_t, 4), (only_t, 3), (both, 4):
            with self.subTest(repeated=repeated, checkpoint=checkpoint):
                self.clear()
                self.write_streams(both)
                self.run_job(counting(1, 6, names="TU"))
                self.write_streams(repeated)
                values = {"T": samples(checkpoint), "U": [None] * checkpoint}
                with contextlib.suppress(millrace.Error):  # a field that was never sent fails the close
                    self.run_job(drive(values, checkpoint="state"))
                self.write_streams(both)
                self.run_job(counting(checkpoint + 1, 6, names="TU", restart="state"))
                self.assertEqual(self.series("out.nc", "U"), [None, None, 5.5])
                self.assertEqual(self.series("*.displaced*", "U"), [1.5, 3.5, 5.5])
                self.run_job(counting(1, 6, names="TU"))
                self.assertEqual(self.series("*.displaced*"), [])

    def test_a_longer_window_does_not_replace_the_one_that_it_ends_with(self):
        by_hour = HOURLY.replace("12 hours", "1 hour")
        self.write_streams(by_hour)
        self.run_job(counting(1, 3))
        self.write_streams(by_hour.replace("1 hour", "3 hours"))
        self.run_job(counting(1, 3))
        self.assertEqual(self.series("*.displaced*"), [1, 2, 3])

    def test_a_statistic_does_not_mix_packings_and_a_file_not_valid_ranges(self):
        def model(attributes, **options):
            def body(io):
                rank = Rank(io)
                with io.streams("output.toml", calendar="noleap", **options) as out:
                    field = out.field("T", out.grid(rank.cells, DIMENSIONS), attrs=attributes)
                    for _ in range(3):
                        out.advance(HOUR)
                        field.send(rank.part(np.full(SHAPE, 10, "i4")))
                    out.checkpoint("state")
            return body

        for name, values, saying in [("scale_factor", (0.01, 0.1), "another scale_factor"),
                                     ("valid_max", (40, 400), "another valid_max")]:
            self.clear()
            self.write_streams(SINGLE + '\noperation = "maximum"')
            self.run_job(model({name: values[0]}, start="0001-01-01"))
            self.assert_refused_unchanged(model({name: values[1]}, restart="state"), saying)

    def test_a_displaced_file_stays_if_its_fields_or_windows_are_not_stored_again(self):
        for edited in SINGLE.replace('"T"', '"S"'), SINGLE.replace("2 hours", "4 hours"):
            with self.subTest(edited):
                self.clear()
                self.write_streams(SINGLE)
                self.run_job(counting(1, 4))
                self.write_streams(edited)
                self.run_job(counting(1, 4, names="TS"))
                self.assertEqual(self.series("out.nc.displaced1"), [1.5, 3.5])

    def test_a_checkpoint_of_a_run_that_was_displaced_is_refused(self):
        self.eighteen_hours()
        self.run_job(counting(4, 5, restart="3.state", checkpoint="5.state"))
        self.run_job(counting(4, 6, 100, restart="3.state"))
        self.assert_refused_unchanged(counting(19, 20, restart="18.state"), f"set aside .* as '{SECOND}.displaced1'")
        self.assert_refused_unchanged(counting(6, 7, restart="5.state"), f"'{FIRST}' has other values of 'T'")
        for name in FIRST, SECOND:
            os.replace(f"{name}.displaced1", name)
        self.run_job(counting(19, 20, restart="18.state"))
        self.assertEqual(self.series("*.nc"), list(range(1, 21)))

    def test_other_files_are_left_alone_or_kept(self):
        self.write_streams('file = "{start:%Y%m}.nc"\nevery = "1 hour"\nfields = ["T"]')
        self.run_job(counting(1, 2, start="1850-01-01"))
        for name in "1850.nc", "1851.nc":
            pathlib.Path(name).write_text("notes")
        self.write_streams('file = "{start:%Y}.nc"\nevery = "1 hour"\nfields = ["T"]')
        self.run_job(counting(1, 2, start="1850-01-01"))
        self.assertEqual(self.files(), ["1850.nc", "1850.nc.displaced1", "185001.nc", "1851.nc", "output.toml"])
        self.assertRegex(self.said[0], "kept as '1850.nc.displaced1'")

    def test_a_link_leads_to_the_repeated_file(self):
        os.mkdir("scratch")
        os.symlink("scratch/real", "out.nc")
        self.eighteen_hours(SINGLE)
        self.run_job(counting(4, 6, 100, restart="3.state", checkpoint="6.state"))
        self.assertEqual(self.series("scratch/real"), [1.5, 53.5, 105.5])
        self.assertEqual(sorted(os.listdir("scratch")), ["real", "real.displaced1"])
        self.run_job(counting(7, 18, restart="6.state"))
        self.assertEqual(os.listdir("scratch"), ["real"])

    def test_the_files_of_a_running_job_are_not_displaced(self):
        self.write_streams(SINGLE)
        with millrace.connect(contact=self.contact) as io, io.streams("output.toml", start="2000-01-01") as out:
            rank = Rank(io)
            field = out.field("T", out.grid(rank.cells, DIMENSIONS))
            out.advance(2 * HOUR)
            field.send(rank.part(np.ones(SHAPE)))
            out.checkpoint("state")
            self.assert_refused_unchanged(counting(1, 2, start="2000-01-01"), "out.nc.*open for writing")

    def test_a_statistic_that_is_unchanged_goes_on_after_any_edit(self):
        values = samples(365)
        maximum = '{ name = "Tmax", from = "T", operation = "maximum" }'
        self.write_streams(YEARLY.replace('"T"', f'"T", {maximum}'))
        self.run_job(drive({"T": values[:334]}, DAY, checkpoint="state"))
        for text, name in [(YEARLY.replace('"T"', f'{maximum}, "T"'), "T"),
                           (YEARLY + '\ncompression = "deflate"', "T"), (YEARLY.replace('"year"', '"annual"'), "T"),
                           (YEARLY.replace('"T"', '{ name = "tas", from = "T" }'), "tas"),
                           (YEARLY.replace("1 year", "12 months") + "\nmin-valid = 0.9", "T")]:
            with self.subTest(text):
                pathlib.Path("0001.nc").unlink(missing_ok=True)
                self.write_streams(text)
                self.run_job(drive({"T": values[334:]}, DAY, restart="state"), ranks=3)
                np.testing.assert_array_equal(self.stored("0001.nc", name), [sum(values) / 365])

    def test_a_field_that_is_added_within_a_window_is_missing_in_it(self):
        self.write_streams(SINGLE.replace("2 hours", "4 hours"))
        self.run_job(counting(1, 1, checkpoint="state"))
        self.write_streams(SINGLE.replace("2 hours", "4 hours").replace(
            '"T"', '"S", "T", { name = "Tw", from = "T", weight = "h" }, { name = "now", from = "T", operation = '
                   '"instant" }'))
        self.run_job(counting(2, 2, names="TSh", restart="state", checkpoint="state"))
        self.assertRegex(self.said[0], "no samples for 'S', 'Tw', which will be missing")
        self.run_job(counting(3, 8, names="TSh", restart="state"))
        self.assertEqual([self.series("out.nc", name) for name in ("T", "S", "now")], [[2.5, 6.5], [None, 6.5], [4, 8]])
        self.assertIsNone(self.series("out.nc", "Tw")[0])

    def test_a_field_that_is_added_to_a_stream_stored_once_leaves_the_others(self):
        once = 'file = "once.nc"\nevery = "once"\nfields = ["T"]'
        self.write_streams(once)
        self.run_job(counting(1, 2, checkpoint="state"))
        self.write_streams(once.replace('"T"', '"S", "T"'))
        self.run_job(counting(3, 4, names="TS", restart="state"))
        self.assertEqual([self.stored("once.nc", name)[0, 0] for name in "TS"], [1, 3])

    def check_change(self, first, then, saying, keys="", other_keys=None):
        """Refused where the file's name has no time, and else stored in a new file."""
        for file in "out.nc", "{start:%H}.nc":
            with self.subTest(saying, file=file):
                self.clear()
                stream = SINGLE.replace("out.nc", file)
                self.write_streams(f"{stream}\n{keys}")
                self.run_job(counting(1, 2, checkpoint="state", **first))
                self.run_job(counting(3, 4, restart="state", checkpoint="state", **first), ranks=3)
                self.write_streams(f"{stream}\n{keys if other_keys is None else other_keys}")
                changed = counting(5, 6, restart="state", **(then() if callable(then) else then))
                if file == "out.nc":
                    self.assert_refused_unchanged(changed, "other output.*" + saying)
                    continue
                self.run_job(changed)
                self.assertRegex(self.said[0], "a new file begins after '00.nc'.*" + saying)
                self.assertEqual(self.files(), ["00.nc", "04.nc", "output.toml", "state"])
                self.assertEqual([len(self.stored(name, "time")) for name in ("00.nc", "04.nc")], [2, 1])

    def test_records_are_not_stored_under_another_description(self):
        def constants(depth=1.0, level=0.0):
            def define(out, rank, grid):
                out.static_field("depth", grid, rank.part(np.where(np.arange(60) == 59, depth, 1.0)))
                out.coordinate("lev", [level, 1, 2])
            return {"define": define}

        self.check_change({}, {}, "'T' is float .* double", other_keys='type = "double"')
        self.check_change({}, {}, "keep-bits = 7, .* keep-bits = 12", "keep-bits = 7", "keep-bits = 12")
        self.check_change(constants(), constants(depth=2.0), "'depth' has other values")
        self.check_change(constants(), constants(level=-1.0), "'lev' has other values")

    def test_a_weight_file_with_other_destinations_is_noticed(self):
        home = self.new_directory()
        _, weights = make_weights(home, "con", "r20x3", "r8x4")

        def shift():
            with open_raw(weights, "a") as file:
                file["dst_grid_center_lon"][:] += 0.01
            return {}

        self.check_change({}, shift, "'lon' has other values", f'regrid = "{weights}"')

    def test_other_weights_under_the_same_name_are_noticed(self):
        _, weights = make_weights(self.new_directory(), "con", "r20x3", "r8x4")

        def swap():
            with open_raw(weights, "a") as file:
                file["src_address"][:] = file["src_address"][::-1]
            return {}

        self.check_change({}, swap, "other weights", f'regrid = "{weights}"')

    def test_attributes_that_only_describe_may_differ_from_the_files(self):
        self.write_streams(SINGLE)
        self.run_job(counting(1, 3, checkpoint="state", define=lambda out, *_: out.set_attribute("note", "a")))
        with open_raw("out.nc", "a") as file:
            file["T"].setncatts({"cell_methods": "area: time: mean time: mean", "long_name": "other",
                                 "coordinates": "lat lon", "scale_factor": 0.5, "add_offset": 1.0})
        self.run_job(counting(4, 4, restart="state"))
        self.assertEqual(self.series("out.nc")[1:], [3.5])

    def test_a_statistic_does_not_mix_units(self):
        self.write_streams(YEARLY)
        self.run_job(counting(1, 2, checkpoint="state"))

        def model(io):
            with io.streams("output.toml", calendar="noleap", restart="state") as out:
                out.field("T", out.grid(Rank(io).cells, DIMENSIONS), attrs={"units": "degC"})

        self.assert_refused_unchanged(model, "samples of field 'T' in 'K', but the model has it in 'degC'")

    def test_a_model_that_exits_without_closing_fails_if_a_record_is_due(self):
        self.write_streams(HOURLY.replace("1 hour", "2 hours").replace("12 hours", "2 hours"))
        pathlib.Path("model.py").write_text(
            "import sys, millrace\n"
            "io = millrace.connect()\n"
            "out = io.streams('output.toml', start='2000-01-01')\n"
            "field = out.field('T', out.grid(io.decomposition([1], [0]), 'ncol'))\n"
            "for step in range(int(sys.argv[1])):\n"
            "    out.advance(3600)\n"
            "    field.send([1.0])\n")
        del self.environment["MILLRACE_CONTACT"]
        self.refused("run", "--", sys.executable, "model.py", 6, saying="its last record is not stored")
        self.millrace("run", "--", sys.executable, "model.py", 7)
        self.assertEqual(len(list(self.directory.glob("*.nc"))), 3)

    def test_a_field_that_is_never_sent_costs_the_others_nothing(self):
        self.write_streams(SINGLE.replace('"T"', '"T", "S"'))
        values = samples(5)
        self.run_job(drive({"T": values[:1], "S": [None]}, checkpoint="state"))
        self.assertRegex(self.said[0], "line 5: .*not sent field 'S' up to 0001-01-01 01:00")
        with self.warnings():
            self.assert_refused(drive({"T": values[1:], "S": [None] * 4}, restart="state", checkpoint="state"),
                                "line 5: .*not sent field 'S' .* stored as missing")
        self.run_job(drive(dict.fromkeys("TS", values[:1]), restart="state"))
        self.assert_close(self.masked("out.nc", "T"), values[[0, 1, 2, 3, 4, 0]].reshape(3, 2, *SHAPE).mean(1), 1e-7)
        self.assertEqual(self.series("out.nc", "S")[:2], [None, None])

    def test_missing_values_of_a_field_that_is_never_sent_replace_nothing(self):
        self.write_streams(SINGLE)
        self.run_job(counting(1, 2))
        with self.warnings():
            self.assert_refused(drive({"T": [None] * 2}), "not sent field 'T'")
        self.assertEqual(self.series("out.nc.displaced1"), [1.5])

    def test_a_file_is_named_after_the_end_of_its_last_window(self):
        instant = 'operation = "instant"\nfields = ["T"]\n'
        self.write_streams(instant + 'file = "a.{end:%Y%m%d%H}.nc"\nevery = "6 hours"\nsplit = "6 hours"',
                           instant + 'file = "b{end:%H}/{end:%Y}.nc"\nevery = "2 steps"\nsplit = "6 steps"',
                           'file = "c.{start:%H}-{end:%H}.nc"\nevery = "2 hours"\nfields = ["T"]',
                           'file = "d.{end:%Y%j}.nc"\nevery = "2 hours"\nsplit = "1 day"\nfields = ["T"]')
        listing = self.millrace("streams", "output.toml", "--length", "14 hours", "--start", "0001-01-01",
                                "--calendar", "noleap", "--step", HOUR).stdout
        self.run_job(counting(1, 9, checkpoint="state"))
        self.assertIn("c.00-08.nc", self.files())
        self.run_job(counting(10, 14, restart="state"))
        ends = {"a.0001010106.nc": 6, "a.0001010112.nc": 12, "b06/0001.nc": 6, "b12/0001.nc": 12, "b14/0001.nc": 14,
                "c.00-14.nc": 13.5, "d.0001001.nc": 13.5}
        self.assertEqual({str(path): self.series(str(path))[-1] for path in pathlib.Path().rglob("*.nc")}, ends)
        self.assertEqual([name for name in ends if name not in listing], [])
        self.assertEqual([name for name in self.files() if name[0] == "b"], ["b06", "b12", "b14"])
