"""`levels`, judged by NumPy and CDO."""
import json

import netCDF4
import numpy as np
from harness import open_raw
from stream_harness import FILL, HOUR, StreamTest, drive, samples

SHAPE = (12, 30)
TARGETS = [100000.0, 92500.0, 85000.0, 50000.0, 20000.0, 1000.0]
LEVELS = f'levels = {{ along = "lev", by = "P", name = "plev", values = {TARGETS} }}'
EDGES = [0.0, 10.0, 25.0, 100.0, 400.0, 2000.0]
DEPTHS = f'levels = {{ along = "lev", thickness = "h", name = "z", edges = {EDGES} }}'
HEAD = 'file = "out.nc"\ntype = "double"\n'


def pressures(steps, seed=1):
    surface = np.random.default_rng(seed).uniform(80000, 105000, (1, 1, SHAPE[1]))
    surface = surface + np.random.default_rng(seed).normal(0, 1500, (steps, 1, SHAPE[1]))
    return np.linspace(0.02, 0.99, SHAPE[0])[:, None] * surface


def thicknesses(steps):
    random = np.random.default_rng(2)
    layers = random.uniform(0, 60, (steps, *SHAPE))
    return layers * random.choice([1, 1, 1, 0, 1e-14], layers.shape)


def interpolated(values, by, scale=np.asarray):
    result = [[np.interp(scale(TARGETS), scale(p), x, np.nan, np.nan) for p, x in zip(each.T, field.T)]
              for each, field in zip(by, values)]
    return np.ma.masked_invalid(np.swapaxes(result, 1, 2))


def model(fields, columns="apart", **options):
    return drive(fields, shape=SHAPE, columns=columns, **options)


class Interpolation(StreamTest):
    def test_each_sample_is_interpolated_before_the_statistic(self):
        t, p = samples(6, SHAPE), pressures(6)
        for method, scale in ("linear", np.asarray), ("log", np.log):
            self.write_streams(HEAD + f'every = "3 hours"\nfields = ["T"]\n{LEVELS[:-1]}, method = "{method}" }}')
            self.run_model(model({"P": p, "T": t}, attrs={"P": {"units": "Pa", "standard_name": "air_pressure"}}))
            expected = interpolated(t, p, scale).reshape(2, 3, len(TARGETS), -1).mean(1)
            self.assertTrue(0 < expected.mask.mean() < 0.5)
            self.assert_close(self.masked("out.nc", "T"), expected, rtol=1e-12)
        with open_raw("out.nc") as file:
            self.assertEqual((file["T"].dimensions, list(file["plev"][:])), (("time", "plev", "ncol"), TARGETS))
            self.assertEqual((file["plev"].units, file["plev"].standard_name, file["plev"].axis),
                             ("Pa", "air_pressure", "Z"))

    def test_the_bits_depend_on_no_layout_order_of_sends_or_restart(self):
        t, p = samples(6, SHAPE), pressures(6)
        p[2, 3, 4], p[3, :, 5] = TARGETS[3], p[3, ::-1, 5]
        self.write_streams(HEAD + f'every = "6 hours"\nfields = ["T", "P"]\n{LEVELS}')
        self.run_model(model({"P": p, "T": t}), ranks=1)
        expected = self.stored("out.nc", "T")
        self.run_model(model({"T": t, "P": p}, "together"), ranks=3)
        np.testing.assert_array_equal(self.stored("out.nc", "T"), expected)
        self.run_model(model({"T": t[:4], "P": p[:4]}, checkpoint="state"), ranks=3)
        self.run_model(model({"P": p[4:], "T": t[4:]}, "together", restart="state"))
        np.testing.assert_array_equal(self.stored("out.nc", "T"), expected)

    def test_columns_that_fall_turn_or_have_gaps(self):
        self.write_streams(HEAD + 'every = "1 hour"\noperation = "instant"\ninitial = true\nfields = ["T"]\n'
                           'levels = { along = "lev", by = "z", name = "height", values = [1.5, 2, 3.5] }')
        z = np.array([[1, 2, 3, 4], [4, 3, 2, 1], [1, 3, 1, 4], [1, 2, FILL, 4], [1, 2, 3, 4]], "f4").T
        t = np.repeat([[10.0], [20], [30], [40]], 5, 1)
        t[2, 4] = FILL
        self.run_model(drive({"T": [t] * 2, "z": [z] * 2}, initial={"T": t, "z": z}, shape=(4, 5), columns="apart"))
        expected = [[15, 20, 35], [35, 30, 15], [12.5, 15, 30 + 25 / 3], [15, 20, np.nan], [15, 20, np.nan]]
        self.assert_close(self.masked("out.nc", "T"), np.ma.masked_invalid([np.transpose(expected)] * 3))

    def test_a_coordinate_gives_levels_and_other_fields_stay(self):
        self.write_streams(HEAD + 'every = "1 hour"\n'
                           'levels = { along = "lev", by = "lev", name = "z", values = [15] }\n'
                           'fields = ["T", { name = "native", from = "T", levels = false },\n'
                           '  { name = "deep", from = "T", levels = { name = "z2", values = [25] } }]')
        t = samples(1, SHAPE)
        self.run_model(model({"T": t}, define=lambda out, *_: out.coordinate("lev", 10.0 * np.arange(12), ["lev"])))
        self.assert_close(self.stored("out.nc", "T")[:, 0], t[:, 1:3].mean(1))
        self.assert_close(self.stored("out.nc", "deep")[:, 0], t[:, 2:4].mean(1))
        self.assert_close(self.stored("out.nc", "native"), t)

    def test_the_ends_of_a_coordinate_in_single_precision_are_inside(self):
        self.write_streams(HEAD + 'every = "1 hour"\nfields = ["T"]\n'
                           'levels = { along = "lev", by = "lev", name = "sigma", values = [0.1, 0.5, 0.9] }')
        t = samples(1)
        self.run_model(drive({"T": t}, columns="apart",
                             define=lambda out, *_: out.coordinate("lev", np.float32([0.1, 0.5, 0.9]), ["lev"])))
        self.assert_close(self.masked("out.nc", "T"), t, 0)

    def test_pressure_levels_agree_with_cdo_above_the_ground(self):
        a = np.concatenate([np.linspace(0, 15000, 5), np.linspace(15000, 0, 9)[1:]])
        b = np.concatenate([np.zeros(5), np.linspace(0, 1, 9)[1:]])
        surface = np.random.default_rng(0).uniform(80000, 105000, SHAPE[1])
        half = a[:, None] + b[:, None] * surface
        p, q = (half[:-1] + half[1:]) / 2, samples(1, SHAPE)
        with netCDF4.Dataset("hybrid.nc", "w") as file:
            for name, length in ("lev", 12), ("nhyi", 13), ("nhym", 12), ("lat", 1), ("lon", 30):
                file.createDimension(name, length)
            for name, dimensions, values, attributes in [
                    ("lev", ["lev"], np.arange(1, 13), {
                        "standard_name": "hybrid_sigma_pressure", "formula": "hyam hybm (mlev=hyam+hybm*aps)",
                        "long_name": "hybrid level at layer midpoints", "formula_terms": "ap: hyam b: hybm ps: aps",
                        "units": "level", "positive": "down"}),
                    ("hyai", ["nhyi"], a, {}), ("hybi", ["nhyi"], b, {}),
                    ("hyam", ["nhym"], (a[1:] + a[:-1]) / 2, {}), ("hybm", ["nhym"], (b[1:] + b[:-1]) / 2, {}),
                    ("lat", ["lat"], [0], {"units": "degrees_north"}),
                    ("lon", ["lon"], np.arange(30), {"units": "degrees_east"}),
                    ("aps", ["lat", "lon"], surface[None], {"standard_name": "surface_air_pressure", "units": "Pa"}),
                    ("q", ["lev", "lat", "lon"], q[0, :, None], {})]:
                file.createVariable(name, "f8", dimensions)[:] = values
                file[name].setncatts(attributes)
        self.tool("cdo", "-s", "--double", "ml2pl," + ",".join(map(str, TARGETS)), "hybrid.nc", "cdo.nc")
        self.write_streams(HEAD + f'every = "1 hour"\nfields = ["q"]\n{LEVELS}')
        self.run_model(model({"P": p[None], "q": q}))
        ours, theirs = self.masked("out.nc", "q")[0], self.stored("cdo.nc", "q").reshape(len(TARGETS), -1)
        np.testing.assert_array_equal(ours.mask, (np.c_[TARGETS] > p[-1]) | (np.c_[TARGETS] < p[0]))
        self.assert_close(ours.compressed(), theirs[~ours.mask], rtol=1e-12)

    def test_other_levels_at_a_restart_are_another_statistic(self):
        t, p = samples(4, SHAPE), pressures(4)
        self.write_streams(HEAD + f'every = "2 hours"\nfields = ["T"]\n{LEVELS}')
        self.run_model(model({"P": p[:3], "T": t[:3]}, checkpoint="state"))
        self.write_streams(HEAD + f'every = "2 hours"\nfields = ["T"]\n{LEVELS.replace("92500", "90000")}')
        with self.warnings():
            self.assert_refused(model({"P": p[3:], "T": t[3:]}, restart="state"), "millrace_samples")

    def test_mistakes(self):
        fields = 'fields = ["T"]\n'
        self.assert_harmless_mistakes([
            (fields + LEVELS.replace('"lev"', '"lve"'), "line 5: .*along 'lve'.* nearest name is 'lev'"),
            (fields + LEVELS.replace('"P"', '"Ps"'), "line 5: .*no field 'Ps'; the nearest name is 'P'"),
            (fields + LEVELS.replace('"plev"', '"ncol"'), "line 4: .*has a dimension 'ncol' already"),
            (fields + LEVELS.replace("92500", "10"), "line 5: values: .*only rise or only fall"),
            (fields + LEVELS.replace('by = "P", ', ""), "line 5: levels: the key 'by' is missing"),
            (fields + LEVELS.replace("values", "edges"), "line 5: levels: the key 'thickness' is missing"),
            (fields + LEVELS[:-1] + ', method = "conservative" }', "line 5: .*conservative takes `edges`"),
            (fields + LEVELS.replace(str(TARGETS), str(list(range(1001)))), "line 5: .*1000 levels"),
            (fields + LEVELS + "\nregion = { plev = [0, 1] }", "line 6: a region cannot cut the levels"),
            ('fields = ["T", { name = "P", levels = { values = [1] } }]\n' + LEVELS, "line 4: .*named 'plev' too"),
            ('fields = [{ name = "T", attrs = { cell_methods = "lev: sum" } }]\n' + LEVELS, "line 4: .*conservative"),
            ('fields = [{ name = "T", attrs = { flag_values = [1, 2] } }]\n' + LEVELS, "line 4: .*holds classes"),
            ('fields = ["T", { name = "P", levels = { by = "T" } }]\n' + LEVELS, "line 4: .*have other units"),
        ], model({"P": pressures(2), "T": samples(2, SHAPE)}, attrs={"P": {"units": "Pa"}}))
        self.assert_harmless_mistakes([(fields + LEVELS, "line 5: .*rank . holds only a part of a column along 'lev'")],
                                      model({"P": pressures(2), "T": samples(2, SHAPE)}, None))
        self.assert_harmless_mistakes([(fields + LEVELS, "line 5: .*sent 'T' at .* but not 'P'")],
                                      model({"P": [None] * 2, "T": samples(2, SHAPE)}))

    def test_plan_counts_the_levels(self):
        def planned(keys):
            self.write_streams(HEAD + f'every = "1 hour"\nfields = ["T"]\n{keys}')
            return json.loads(self.millrace("plan", "--json", "--clients", 4, "--shape", "12x40x100", "--vars", 3,
                                            "--decomp", "tile", "--streams", "output.toml").stdout)["accumulator_bytes"]
        self.assertEqual(planned(""), 12000 * 12)
        self.assertEqual(planned(LEVELS), 6000 * (12 + 16 + 8) + 12000 * (4 + 2 * 8))


class Remapping(StreamTest):
    TOTAL = {"flux": {"cell_methods": "lev:sum"}}

    def test_depths_keep_each_integral_with_vanishing_layers(self):
        t, h = samples(3, SHAPE), thicknesses(3)
        h[:, :, 0] = 0
        self.write_streams(HEAD + f'every = "1 hour"\nfields = ["T", "h", "flux"]\n{DEPTHS}')
        self.run_model(model({"T": t, "h": h, "flux": t}, attrs=self.TOTAL), ranks=3)
        bottoms = h.cumsum(1)[:, None]
        overlaps = np.clip(np.minimum(bottoms, np.reshape(EDGES[1:], (-1, 1, 1)))
                           - np.maximum(bottoms - h[:, None], np.reshape(EDGES[:-1], (-1, 1, 1))), 0, None)
        means, layers = self.masked("out.nc", "T"), self.masked("out.nc", "h")
        self.assert_close(layers, overlaps.sum(2), atol=1e-11)
        self.assert_close((means * layers).filled(0), (overlaps * t[:, None]).sum(2), atol=1e-8)
        self.assert_close((means * layers).filled(0).sum(1), (t * h).sum(1))
        self.assert_close(self.masked("out.nc", "flux").sum(1), t.sum(1))
        np.testing.assert_array_equal(means.mask, layers == 0)
        with open_raw("out.nc") as file:
            self.assertEqual((file["z_bnds"][1].tolist(), file["z"][1], file["z"].positive), ([10, 25], 17.5, "down"))
            self.assertEqual(file["flux"].cell_methods, "z: sum time: mean")

    def test_water_outside_the_edges_counts_as_none_and_a_nan_shows(self):
        self.write_streams(HEAD + 'every = "2 hours"\n'
                           'levels = { along = "lev", by = "rho", thickness = "h", name = "sigma", edges = [27, 28] }\n'
                           'fields = ["h", { name = "top", from = "h", levels = { by = false, name = "z", '
                           'edges = [0, 150] } },\n{ name = "h27", from = "h", '
                           'levels = { by = "rho", name = "at", values = [26.25] } }]')
        rho = np.array([[[26, 26], [27.5, np.nan]], [[26, 26], [26.5, 27.5]]])
        self.run_model(drive({"h": np.full((2, 2, 2), 100.0), "rho": rho}, shape=(2, 2), columns="apart"), ranks=3)
        np.testing.assert_array_equal([self.stored("out.nc", name)[0, 0] for name in ("h", "top", "h27")],
                                      [[50, np.nan], [150, 150], [100, np.nan]])

    def test_densities_keep_each_integral_in_a_mean_weighted_by_thickness(self):
        t, h = samples(4, SHAPE), thicknesses(4)
        rho = 1025 + np.random.default_rng(3).normal(0.4, 0.5, t.shape).cumsum(1)
        self.write_streams(HEAD + 'every = "4 hours"\nfields = [{ name = "T", weight = "h" }, "h", "flux"]\n'
                           'levels = { along = "lev", by = "rho", thickness = "h", name = "sigma", '
                           'edges = [1050, 1030, 1028, 1027.5, 1026, 1000] }')
        results = []
        for order, ranks in ("T h flux rho", 1), ("rho T flux h", 2), ("h rho flux T", 3):
            given = {"T": t, "h": h, "flux": t, "rho": rho}
            self.run_model(model({name: given[name] for name in order.split()}, steps=HOUR, attrs=self.TOTAL), ranks)
            results.append([self.masked("out.nc", name)[0] for name in ("T", "h", "flux")])
            np.testing.assert_array_equal(results[-1], results[0])
        means, layers, fluxes = results[0]
        self.assert_close((means * layers).sum(0), (t * h).sum(1).mean(0))
        self.assert_close(fluxes.sum(0), t.sum(1).mean(0))
        self.assert_close(layers.mean(1)[:2].sum(), (h * (rho > 1028)).sum(1).mean(), rtol=0.05)
