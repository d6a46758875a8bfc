"""What streams store, judged by NumPy and CDO."""
import numpy as np
import xarray
from harness import open_raw
from stream_harness import DAY, DEFAULT_FILL, DIMENSIONS, FILL, HOUR, SHAPE, Rank, StreamTest, drive, samples

ALL_OPERATIONS = """
    type = "double"
    fields = [{ name = "mean", from = "T" }, { name = "minimum", from = "T", operation = "minimum" },
              { name = "maximum", from = "T", operation = "maximum" }, { name = "sum", from = "T", operation = "sum" },
              { name = "variance", from = "T", operation = "variance" },
              { name = "instant", from = "T", operation = "instant" }]"""


def statistics(values, weights):
    """Of one window. `values` is masked where it is missing."""
    weights = np.ma.array(np.broadcast_to(weights.T, values.T.shape).T, mask=np.ma.getmaskarray(values))
    mean = (weights * values).sum(0) / weights.sum(0)
    return {"mean": mean, "minimum": values.min(0), "maximum": values.max(0), "sum": values.sum(0),
            "variance": (weights * (values - mean) ** 2).sum(0) / weights.sum(0), "instant": values[-1]}


def with_gaps(values, seed=1, marker=FILL):
    """The values as a model sends them, and masked. Column 0 is never valid."""
    chance = np.random.default_rng(seed).random(values.shape)
    chance[..., 0] = 0
    return np.where(chance < 0.3, marker, values), np.ma.array(values, mask=chance < 0.3)


class Statistics(StreamTest):
    def assert_windows(self, values, steps, windows, path="out.nc"):
        expected = [statistics(np.ma.asarray(values)[window], np.asarray(steps, float)[window]) for window in windows]
        for name in expected[0]:
            with self.subTest(name):
                self.assert_close(self.masked(path, name), np.ma.stack([each[name] for each in expected]), 1e-12, 1e-20)

    def test_every_operation_leaves_missing_cells_out(self):
        self.write_streams('file = "out.nc"\nevery = "4 hours"' + ALL_OPERATIONS)
        sent, values = with_gaps(samples(12))
        self.run_model(drive({"T": sent}), ranks=3)
        self.assert_windows(values, [HOUR] * 12, np.arange(12).reshape(3, 4))
        self.assertTrue((self.stored("out.nc", "mean")[:, :, 0] == FILL).all())
        for fill_value in None, np.nan:
            self.run_model(drive({"T": with_gaps(samples(12), marker=np.nan)[0]}, fill_value=fill_value))
            self.assert_windows(values, [HOUR] * 12, np.arange(12).reshape(3, 4))

    def test_a_sample_weighs_as_much_as_its_step(self):
        self.write_streams('file = "out.nc"\nevery = "1 hour"' + ALL_OPERATIONS)
        steps = [600, 600, 0.25, 2399.75, 1800, 1800, 3000, 300, 300]
        sent, values = with_gaps(samples(9))
        self.run_model(drive({"T": sent}, steps))
        self.assert_windows(values, steps, [slice(0, 4), slice(4, 6), slice(6, 9)])

    def test_a_field_that_is_sent_less_often_is_averaged_over_its_own_samples(self):
        self.write_streams('file = "out.nc"\nevery = "6 hours"' + ALL_OPERATIONS)
        values = samples(18)
        self.run_model(drive({"T": [each if step in (2, 5, 6, 11) else None for step, each in enumerate(values)]}))
        padded = np.ma.concatenate([values, np.ma.masked_all((1, *SHAPE))])
        self.assert_windows(padded, [HOUR] * 19, [[2, 5], [6, 11], [18]])

    def test_floats_and_integers_are_accumulated_as_doubles_and_only_results_travel(self):
        self.write_streams('file = "out.nc"\nevery = "500 steps"\ntype = "double"\nfields = ["T", "N"]')
        floats = (samples(500) + 1e4).astype("f4")
        floats[::2, 0, 0] = FILL
        integers = samples(500).astype("i2")
        model = drive({"T": floats, "N": integers})
        written = self.run_model(lambda io: (model(io), io.statistics().bytes_written)[1])
        expected = np.ma.masked_greater(floats, 1e19).astype("f8").mean(0)
        self.assert_close(self.masked("out.nc", "T")[0], expected)
        self.assert_close(self.masked("out.nc", "N")[0], integers.mean(0))
        self.assertEqual(sum(written), 2 * 60 * 8 + 3 * 8)

    def test_the_variance_of_a_large_mean_keeps_its_digits(self):
        self.write_streams('file = "out.nc"\nevery = "1 day"\noperation = "variance"\nfields = ["T"]')
        values = 1e9 + samples(24)
        self.run_model(drive({"T": values}))
        self.assert_close(self.masked("out.nc", "T")[0], values.var(0), rtol=1e-6)

    def test_min_valid(self):
        self.write_streams('file = "out.nc"\nevery = "10 steps"\nmin-valid = 0.7\ntype = "double"\nfields = ["T"]')
        sent, values = with_gaps(samples(10))
        self.run_model(drive({"T": sent}))
        self.assertIn(7, values.count(0))
        self.assert_close(self.masked("out.nc", "T")[0], np.ma.masked_where(values.count(0) < 7, values.mean(0)))

    def test_weights_may_come_before_or_after_their_field_or_be_static(self):
        self.write_streams("""
            file = "out.nc"
            every = "1 hour"
            type = "double"
            region = { lev = [1, 3] }
            fields = [{ name = "T", weight = "h" }, { name = "S", weight = "h" }, { name = "h", weight = "h" },
                      { name = "Tvar", from = "T", weight = "h", operation = "variance" },
                      { name = "Tarea", from = "T", weight = "area" }]""")
        steps = np.array([600, 600, 2400])
        (sent, values), (sent_h, h), area = with_gaps(samples(3)), with_gaps(samples(3, seed=2), 3), samples(1)[0]
        self.run_model(drive({"T": sent, "h": sent_h, "S": sent}, steps,
                             define=lambda out, rank, grid: out.static_field("area", grid, rank.part(area))))
        both = np.ma.array(values, mask=values.mask | h.mask)
        weights = h.data * steps[:, None, None]
        expected = {"T": statistics(both, weights)["mean"], "S": statistics(both, weights)["mean"],
                    "h": statistics(h, weights)["mean"], "Tvar": statistics(both, weights)["variance"],
                    "Tarea": statistics(values, area * steps[:, None, None])["mean"]}
        for name, result in expected.items():
            with self.subTest(name):
                self.assert_close(self.masked("out.nc", name)[0], result[1:], 1e-11, 1e-20)

    def test_the_initial_state_is_in_no_mean_and_an_instant_only_if_asked(self):
        common = 'every = "2 hours"\ntype = "double"\nfields = ["T"]\n'
        self.write_streams(common + 'file = "mean.nc"', common + 'file = "later.nc"\noperation = "instant"',
                           common + 'file = "all.nc"\noperation = "instant"\ninitial = true')
        values = samples(5)
        self.run_model(drive({"T": values[1:]}, initial={"T": values[0]}))
        self.assert_close(self.masked("mean.nc", "T"), values[1:].reshape(2, 2, *SHAPE).mean(1))
        np.testing.assert_array_equal(self.stored("later.nc", "T"), values[2::2])
        np.testing.assert_array_equal(self.stored("all.nc", "T"), values[::2])
        self.assertEqual(list(self.stored("all.nc", "time")), [0, 2 * HOUR, 4 * HOUR])

    def test_wanted_is_true_only_when_a_stream_uses_the_field(self):
        self.write_streams('file = "a.nc"\nevery = "3 steps"\noperation = "instant"\nfields = ["sometimes"]',
                           'file = "b.nc"\nevery = "6 steps"\nfields = [{ name = "always", weight = "weight" }]',
                           'file = "c.nc"\nevery = "once"\nfields = ["first"]')

        def model(io):
            rank = Rank(io)
            with io.streams("output.toml", start="2000-01-01") as out:
                grid = out.grid(rank.cells, DIMENSIONS)
                fields = {name: out.field(name, grid) for name in ("sometimes", "always", "weight", "first", "never")}
                seen = dict.fromkeys(fields, "")
                for step in range(7):
                    if step > 0:
                        out.advance(60)
                    for name, field in fields.items():
                        seen[name] += str(int(field.wanted))
                        field.send(rank.part(np.full(SHAPE, step + 1.0)))
                return seen

        expected = {"sometimes": "0001001", "always": "0111111", "weight": "0111111", "first": "1000000",
                    "never": "0000000"}
        self.assertEqual(self.run_model(model), [expected] * 2)
        np.testing.assert_array_equal(self.stored("c.nc", "first"), np.ones(SHAPE))

    def test_files_follow_cf(self):
        self.write_streams("""
            file = "out.nc"
            every = "1 day"
            compression = "deflate:1"
            keep-bits = 7
            fields = ["T", { name = "Tvar", from = "T", operation = "variance", keep-bits = 0 },
                      { name = "now", from = "T", operation = "instant", type = "short" }]""")
        values = samples(36)

        def define(out, rank, grid):
            columns = Rank(rank.io, (20,))
            out.static_field("lat", out.grid(columns.cells, "ncol"), columns.part(np.linspace(-80.1, 80, 20)),
                             attrs={"units": "degrees_north"})
            out.coordinate("lev", [5.1, 15, 25], attrs={"bounds": "lev_bnds"})
            out.coordinate("lev_bnds", [[0, 10], [10, 20], [20, 30.1]], ("lev", "nbnd"))
            out.coordinate("P0", 1e5)
            out.coordinate("depth", [1, 2])
            out.grid(Rank(rank.io, (2,)).cells, "depth")
            out.set_attribute("title", "a test")

        self.run_model(drive({"T": values}, define=define, start="0001-01-01 12:00"))
        with open_raw("out.nc") as file:
            self.assertEqual(list(file.variables), ["time", "time_bnds", "time_instant", "lat", "lev", "lev_bnds", "P0",
                                                    "quantization_info", "T", "Tvar", "now"])
            self.assertEqual((file.Conventions, file.title), ("CF-1.12", "a test"))
            time, mean = file["time"], file["T"]
            self.assertEqual((time.units, time.calendar, time.bounds),
                             ("seconds since 0001-01-01 12:00:00", "noleap", "time_bnds"))
            self.assertEqual((file["time_bnds"][:] / HOUR).tolist(), [[0, 12], [12, 36]])
            self.assertEqual([list(time[:] / HOUR), list(file["time_instant"][:] / HOUR)], [[6, 24], [12, 36]])
            self.assertEqual((mean.dtype, mean.cell_methods, mean.coordinates, mean.units, mean._FillValue),
                             ("f4", "time: mean", "lat", "K", np.float32(FILL)))
            self.assertEqual((mean.getncattr("quantization"), mean.quantization_nsb), ("quantization_info", 7))
            self.assertEqual(file["quantization_info"].algorithm, "bitround")
            self.assertTrue(mean.filters()["zlib"])
            self.assertFalse((mean[:].view("u4") & 0xffff).any())
            np.testing.assert_allclose(mean[1], values[12:].mean(0), rtol=2**-8)
            self.assertEqual((file["Tvar"].units, file["Tvar"].cell_methods), ("(K)^2", "time: variance"))
            self.assertEqual((file["now"].cell_methods, file["now"].coordinates), ("time: point", "lat time_instant"))
            np.testing.assert_array_equal(file["now"][:], np.rint(values[[11, 35]]).astype("i2"))
            np.testing.assert_array_equal(file["lat"][:], np.linspace(-80.1, 80, 20))
            self.assertEqual((file["lev_bnds"][2, 1], file["P0"][...]), (30.1, 1e5))
        with xarray.open_dataset("out.nc") as dataset:
            self.assertIn("lat", dataset["T"].coords)

    def test_a_region_cuts_fields_static_fields_and_coordinates(self):
        self.write_streams("""
            file = "{field}/{start:%Y%j}.nc"
            every = "2 steps"
            format = "cdf2"
            fields = ["T", "S"]
            region = { lev = [2, 3], ncol = [4, 9] }""", 'file = "static.nc"\nevery = "once"\nfields = ["mask"]')
        values, mask = samples(2), np.ma.masked_less(np.arange(60, dtype="i4").reshape(SHAPE), 2)

        def define(out, rank, grid):
            out.static_field("mask", grid, rank.part(mask))
            out.coordinate("lev", [5.0, 15, 25])

        self.run_model(drive({"T": values, "S": -values}, define=define), ranks=7)
        for name, sign in ("T", 1), ("S", -1):
            path = f"{name}/0001001.nc"
            np.testing.assert_array_equal(self.stored(path, name)[0], sign * values.mean(0)[2:, 4:9].astype("f4"))
            np.testing.assert_array_equal(self.stored(path, "mask"), mask[2:, 4:9])
            self.assertEqual(list(self.stored(path, "lev")), [25])
        self.assert_close(self.masked("static.nc", "mask"), mask, 0)

    def test_masked_arrays_and_cells_of_no_rank_are_missing(self):
        self.write_streams('file = "out.nc"\nevery = "2 steps"\ntype = "double"\nfields = ["T"]')

        def model(io):
            out = io.streams("output.toml", start="2000-01-01")
            field = out.field("T", out.grid(io.decomposition([4], [0, 1, 2]), "x"))
            for values in np.ma.array([1, 2, 3], mask=[0, 1, 1]), [3, 4, DEFAULT_FILL]:
                out.advance(1)
                field.send(values)

        self.run_model(model, ranks=1)  # finish() closes the streams
        self.assertEqual(self.masked("out.nc", "T").tolist(), [[2, 4, None, None]])

    def test_cdo_agrees(self):
        common = 'type = "double"\nfields = ["T"]\n'
        self.write_streams(common + 'file = "instant.nc"\nevery = "6 hours"\noperation = "instant"',
                           common + 'file = "monmean.nc"\nevery = "1 month"',
                           common + 'file = "daymax.nc"\nevery = "1 day"\noperation = "maximum"',
                           common + 'file = "timvar.nc"\nevery = "3 months"\noperation = "variance"')
        sent, _ = with_gaps(samples(91 * 4))
        self.run_model(drive({"T": sent}, DAY / 4, calendar="standard", start="2000-01-01"))
        for operator, records in ("monmean", 3), ("daymax", 91), ("timvar", 1):
            with self.subTest(operator):
                self.tool("cdo", "-O", operator, "-shifttime,-1second", "instant.nc", "cdo.nc")
                self.assertEqual(len(self.stored("cdo.nc", "T")), records)
                self.assert_close(self.masked(f"{operator}.nc", "T"), self.masked("cdo.nc", "T"), rtol=1e-9)
