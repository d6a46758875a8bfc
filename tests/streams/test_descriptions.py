"""`of`, `standard-deviation`, `scalars`, `attrs`, `static` and `optional`, and the manual's example of them all."""
import os
import pathlib
import shutil
import sys

import numpy as np
from harness import open_raw
from pio_harness import OPEN_MPI
from stream_harness import DAY, FILL, HOUR, StreamTest, drive, samples

ROOT = pathlib.Path(__file__).resolve().parents[2]
HEAD = 'file = "out.nc"\ntype = "double"\n'
DAILY = 'of = { operation = "maximum", every = "1 day" }'


class Statistics(StreamTest):
    def test_monthly_means_of_daily_maxima_agree_with_cdo(self):
        values = samples(59 * 4)
        values[::3, 0, 0] = values[4:8, 0, 1] = FILL
        self.write_streams(HEAD + f'every = "1 month"\nfields = [{{ name = "T", {DAILY} }}]',
                           'file = "all.nc"\ntype = "double"\nevery = "1 step"\nfields = ["T"]')
        self.run_model(drive({"T": values}, 6 * HOUR))
        self.tool("cdo", "-s", "--double", "monmean", "-daymax", "all.nc", "cdo.nc")
        self.assert_close(self.masked("out.nc", "T"), self.masked("cdo.nc", "T"))
        with open_raw("out.nc") as file:
            self.assertEqual(file["T"].cell_methods, "time: maximum within days time: mean over days")

    def test_every_pair_of_operations_restarts_exactly_at_every_step(self):
        reduce = {"mean": np.mean, "minimum": np.min, "sum": np.sum, "standard-deviation": np.std,
                  "instant": lambda values, axis: values.take(-1, axis)}
        pairs = [(inner, outer) for inner in reduce for outer in reduce if outer != "instant"]
        fields = ",\n".join(f'{{ name = "f{i}", from = "T", operation = "{outer}", '
                            f'of = {{ operation = "{inner}", every = "2 hours" }} }}'
                            for i, (inner, outer) in enumerate(pairs))
        self.write_streams(HEAD + f'every = "6 hours"\nfields = [{fields}]')
        values = samples(12)
        self.run_model(drive({"T": values}))
        whole = [self.stored("out.nc", f"f{i}") for i in range(len(pairs))]
        for stored, (inner, outer) in zip(whole, pairs):
            self.assert_close(stored, reduce[outer](reduce[inner](values.reshape(2, 3, 2, 3, 20), 2), 1), rtol=1e-9)
        os.remove("out.nc")
        for step in range(12):
            restart = {"restart": "state"} if step else {}
            self.run_model(drive({"T": values[step:step + 1]}, checkpoint="state", **restart), ranks=1 + step % 3)
        np.testing.assert_array_equal([self.stored("out.nc", f"f{i}") for i in range(len(pairs))], whole)

    def test_a_standard_deviation_has_the_units_of_its_field(self):
        self.write_streams(HEAD + 'every = "4 hours"\noperation = "standard-deviation"\nfields = ["T"]')
        values = np.round(samples(4)).astype("i2")
        self.run_model(drive({"T": values}, fill_value=-1,
                             attrs={"T": {"units": "K", "long_name": "T", "scale_factor": -0.5, "add_offset": 9.0}}))
        self.assert_close(self.stored("out.nc", "T")[0], values.std(0) / 2, rtol=1e-12)
        with open_raw("out.nc") as file:
            self.assertEqual((file["T"].units, file["T"].long_name, file["T"].cell_methods),
                             ("K", "standard deviation of T", "time: standard_deviation"))

    def test_periods_that_do_not_fit(self):
        self.assert_harmless_mistakes([
            (f'fields = ["T"]\n{DAILY}', 'line 4: .*"1 day", which do not divide .* "2 hours"'),
            (f'fields = ["T"]\n{DAILY.replace("1 day", "1 step")}', "line 4: .*do not divide"),
            (f'fields = ["T"]\n{DAILY.replace("1 day", "30 minutes")}', 'line 4: .*3600 s cannot meet every = "30 min'),
            ('fields = ["T"]\nof = { every = "1 hour" }', "line 5: the key 'operation' is missing"),
        ], drive({"T": samples(2)}))
        self.write_streams(HEAD + f'every = "1 month"\nfields = ["T"]\n{DAILY}')
        self.refused("streams", "output.toml", "--length", "1 month", "--step", 31 * DAY, saying='meet .*"1 day"')
        self.refused("streams", "output.toml", "--step", 31 * DAY, saying='cannot meet .*"1 month"')
        self.millrace("streams", "output.toml", "--step", "100/3")


class Descriptions(StreamTest):
    @staticmethod
    def model():
        def define(out, rank, grid):
            for name in "area", "mask", "lat", "alt":
                out.static_field(name, grid, rank.part(np.ones((3, 20))))
        return drive({"T": samples(2)}, define=define, attrs={"T": {"units": "K", "cell_measures": "area: area"}})

    def test_attributes_and_scalars(self):
        self.write_streams(HEAD + """every = "1 hour"
            attrs = { experiment = "historical", realization = 1, range = [0.5, 2] }
            fields = [
              { name = "tas", from = "T", scalars = { height = { value = 2.0, units = "m" }, type = "land" } },
              { name = "uas", from = "T", scalars = { height = { value = 10, bounds = [9, 11] }, type = "land" } },
              { name = "ts", from = "T", attrs = { long_name = "Skin", cell_methods = "area: mean" } }]""")
        self.run_model(self.model())
        with open_raw("out.nc") as file:
            self.assertEqual((file.experiment, file.realization, list(file.range)), ("historical", 1, [0.5, 2]))
            self.assertEqual((file["tas"].coordinates, file["uas"].coordinates), ("height_tas type", "height_uas type"))
            self.assertEqual((file["height_tas"][...], file["height_tas"].units, file["height_uas"][...]), (2, "m", 10))
            self.assertEqual(list(file[file["height_uas"].bounds][:]), [9, 11])
            self.assertEqual(file["type"][:].tobytes(), b"land")
            self.assertEqual((file["ts"].long_name, file["ts"].cell_methods), ("Skin", "area: mean time: mean"))
            self.assertNotIn("coordinates", file["ts"].ncattrs())

    def test_static_keeps_the_listed_fields_and_the_coordinates(self):
        self.write_streams(HEAD + 'every = "1 hour"\nstatic = ["mask"]\n'
                           'fields = [{ name = "T", attrs = { coordinates = "alt" } }]')
        self.run_model(self.model())
        with open_raw("out.nc") as file:
            self.assertEqual((set(file.variables), file.external_variables),
                             ({"time", "time_bnds", "T", "mask", "lat", "alt"}, "area"))

    def test_an_optional_field_is_left_out_and_named_once(self):
        self.write_streams(HEAD + 'every = "1 hour"\nfields = ["T", { name = "dust", optional = true }]',
                           'file = "dust.nc"\nevery = "once"\noptional = true\nfields = ["dust"]')
        with self.warnings() as lines:
            self.run_model(self.model())
        self.assertEqual((len(lines), self.files()), (1, ["out.nc", "output.toml"]))
        self.assertRegex(lines[0], "optional fields, so they are left out: 'dust'$")
        self.assertEqual(len(self.stored("out.nc", "T")), 2)

    def test_mistakes(self):
        self.assert_harmless_mistakes([
            ('fields = ["T"]\nstatic = ["aera"]', "line 5: .*no field 'aera'; the nearest name is 'area'"),
            ('fields = ["T"]\nstatic = ["T"]', "line 5: .*'T' is not static"),
            ('fields = [{ name = "T", attrs = { scale_factor = 2 } }]', "line 4: attrs: 'scale_factor' decides how"),
            ('fields = ["T"]\nattrs = { made = 2020-01-01 }', "line 5: attrs: 'made' must be text in quotes"),
            ('fields = [{ name = "T", scalars = { height = { units = "m" } } }]', "line 4: scalars: 'height' needs"),
            ('fields = [{ name = "T", scalars = { area = 1 } }]', "line 4: .*already a variable 'area'"),
            ('fields = [{ name = "T", scalars = { nbnd = 1 } }]', "line 4: .*'nbnd' is the name of a dimension"),
        ], self.model())

    def test_the_manuals_example_of_cmip_output(self):
        example = ROOT / "clientlib/examples/cmip_output"
        self.assertIn((example / "output.toml").read_text(), (ROOT / "docs/streams.md").read_text())
        shutil.copy(example / "output.toml", ".")
        self.environment.update(OPEN_MPI)
        self.tool(os.environ["MPIEXEC"], "-n", 2, sys.executable, example / "atmosphere.py")
        name = "{}_Amon_demo_185001.nc".format
        self.assert_close(self.masked(name("ta"), "ta")[:, :, 0, 0], [[280, 245, 220]] * 2, rtol=1e-6)
        self.assertEqual([self.stored(name(each), each).max() for each in ("tasmax", "tas")], [293, 288])
        self.assertEqual(self.stored("tropics_demo.nc", "tas_sd").shape, (59, 2, 11))
        self.assertEqual(self.stored("stations_demo.nc", "tas").shape, (59 * 4, 2))
