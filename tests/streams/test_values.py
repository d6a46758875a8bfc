"""Packed, missing and broken values in streams, and what the files say about them. Judged by NumPy and CDO."""
import numpy as np
from harness import open_raw
from stream_harness import DIMENSIONS, FILL, HOUR, SHAPE, Rank, StreamTest, samples
from test_statistics import ALL_OPERATIONS, statistics

PACKED = {"scale_factor": 0.01, "add_offset": 280.0}


def model_of(fields, define=None, checkpoint=None, **options):
    """`fields` has each field's samples, and the keywords of its definition."""
    def body(io):
        rank = Rank(io)
        with io.streams("output.toml", **(options or {"start": "2000-01-01"})) as out:
            grid = out.grid(rank.cells, DIMENSIONS)
            handles = {name: out.field(name, grid, **keywords) for name, (_, keywords) in fields.items()}
            if define:
                define(out, rank, grid)
            for step in zip(*(values for values, _ in fields.values())):
                out.advance(HOUR)
                for handle, values in zip(handles.values(), step):
                    handle.send(rank.part(values))
            if checkpoint:
                out.checkpoint(checkpoint)
    return body


class Values(StreamTest):
    def assert_statistics(self, sent, expected, **keywords):
        self.write_streams(f'file = "out.nc"\nevery = "{len(sent)} steps"' + ALL_OPERATIONS)
        self.run_model(model_of({"T": (sent, keywords)}))
        for name, result in statistics(np.ma.asarray(expected, "f8"), np.ones(len(sent))).items():
            with self.subTest(name, **keywords):
                self.assert_close(self.masked("out.nc", name)[0], result, 1e-11, 1e-15)

    def test_packed_integers_are_unpacked(self):
        packed = np.random.default_rng(0).integers(100, 300, (4, *SHAPE)).astype("i2")
        gaps = np.ma.masked_less(packed, 140)
        for scale in 0.01, -0.01:
            attrs = PACKED | {"scale_factor": scale}
            self.assert_statistics(gaps.filled(-1), gaps * scale + 280, attrs=attrs, fill_value=-1)
        self.assert_statistics(gaps, gaps * 0.01 + 280, attrs=PACKED)
        for limit in np.int16(140), 281.4:
            self.assert_statistics(packed, gaps * 0.01 + 280, attrs=PACKED | {"valid_min": limit})

    def test_packed_fields_keep_their_digits_as_integers_weigh_rightly_and_restart(self):
        self.write_streams("""
            file = "out.nc"
            every = "4 steps"
            type = "double"
            fields = [{ name = "T", type = "short" }, { name = "S", weight = "T" },
                      { name = "sum", from = "T", operation = "sum" }]""")
        packed, other = np.random.default_rng(0).integers(100, 300, (4, *SHAPE)).astype("i2"), samples(4)
        for steps, options in (slice(3), {"checkpoint": "state.nc"}), (slice(3, 4), {"restart": "state.nc"}):
            self.run_model(model_of({"T": (packed[steps], {"attrs": PACKED}), "S": (other[steps], {})}, **options))
        values = packed * 0.01 + 280
        self.assert_close(self.masked("out.nc", "T")[0], values.mean(0), 0, 0.00501)
        self.assert_close(self.masked("out.nc", "sum")[0], values.sum(0))
        self.assert_close(self.masked("out.nc", "S")[0], np.average(other, 0, values))

    def test_reals_with_packing_attributes_are_refused(self):
        self.write_streams('file = "out.nc"\nevery = "1 step"\ntype = "short"\nfields = ["T"]')

        def define(out, rank, grid):
            out.static_field("h", grid, rank.part(samples(1)), attrs=PACKED)

        self.assert_refused(model_of({"T": (samples(1), {"attrs": PACKED})}), "'T' has a scale_factor.*not reals")
        self.assert_refused(model_of({"T": (samples(1), {})}, define), "'h' has a scale_factor.*not reals")
        self.assertEqual(list(self.directory.glob("out.nc*")), [])

    def test_what_lies_outside_the_valid_range_is_missing(self):
        values = samples(4).astype("f4")
        for attrs, least, most in [({"valid_range": [270.0, 290.0]}, 270, 290), ({"valid_min": 270}, 270, 999),
                                   ({"valid_max": np.float32(290)}, 0, 290)]:
            self.assert_statistics(values, np.ma.masked_outside(values, least, most), attrs=attrs)

    def test_a_fill_value_counts_in_both_precisions(self):
        values = np.ma.masked_less(samples(4), 275)
        for declared, sent in (np.float32(1e20), 1e20), (1e20, np.float32(1e20)), (np.float32(-999.9), -999.9):
            self.assert_statistics(values.filled(sent), values, fill_value=float(declared))
        self.run_model(model_of({"T": (samples(4), {})}, lambda out, rank, grid: out.static_field(
            "h", grid, rank.part(values[0].filled(1e20)), fill_value=float(np.float32(1e20)))))
        self.assert_close(self.masked("out.nc", "h"), values[0])

    def test_no_result_is_mistaken_for_the_fill_value(self):
        for fill, first, second in (0, 5, 5), (0, -1, 1), (-999, -499, -500):
            values = np.stack([np.full(SHAPE, float(first)), np.full(SHAPE, float(second))])
            self.assert_statistics(values, values, attrs={"missing_value": float(fill)})

    def test_nan_shows_where_a_field_has_a_fill_value_of_its_own(self):
        self.write_streams('file = "out.nc"\nevery = "3 steps"' + ALL_OPERATIONS, """
            file = "weighted.nc"
            every = "3 steps"
            fields = [{ name = "S", weight = "T" }, { name = "T", weight = "S" }]""")
        for kind in "f4", "f8":
            values = np.ma.array(samples(3).astype(kind))
            values[:, 0, 0] = values[0, 0, 1] = np.ma.masked
            for step in range(3):
                values[step, step, 2:] = np.nan
            self.run_model(model_of({"T": (values, {"fill_value": FILL}), "S": (samples(3), {})}))
            broken = np.isnan(values.data)
            for path, name in [*(("out.nc", name) for name in statistics(values, np.ones(3))),
                               ("weighted.nc", "S"), ("weighted.nc", "T")]:
                result = self.masked(path, name)[0]
                np.testing.assert_array_equal(np.isnan(result.data), broken[2] if name == "instant" else broken.any(0))
                self.assertEqual(np.argwhere(result.mask).tolist(), [[0, 0]])

    def test_each_field_lists_the_coordinates_of_its_own_grid(self):
        self.write_streams('file = "out.nc"\nevery = "1 step"\nfields = ["T", "U", "deep"]')
        lat, lon = np.meshgrid([10.0, 20, 30], 5.0 * np.arange(20) + 3, indexing="ij")

        def model(io):
            rank, volume = Rank(io), Rank(io, (2, *SHAPE))
            with io.streams("output.toml", start="2000-01-01") as out:
                fields = []
                for name, offset in ("T", 0), ("U", 2.5):
                    grid = out.grid(rank.cells, ["y", "x"])
                    out.static_field(f"lat_{name}", grid, rank.part(lat), attrs={"units": "degrees_north"})
                    out.static_field(f"lon_{name}", grid, rank.part(lon + offset), attrs={"units": "degrees_east"})
                    fields.append(out.field(name, grid))
                deep = out.field("deep", out.grid(volume.cells, ["z", "y", "x"]))
                out.advance(1)
                deep.send(volume.part(samples(2)))
                for field in fields:
                    field.send(rank.part(lat))

        self.run_model(model)
        with open_raw("out.nc") as file:
            self.assertEqual([file[name].coordinates for name in "TU"], ["lat_T lon_T", "lat_U lon_U"])
            self.assertNotIn("coordinates", file["deep"].ncattrs())
        for name, first in ("T", 3), ("U", 5.5):
            self.assertEqual(float(self.tool("cdo", "-s", "outputtab,nohead,lon", f"-selname,{name}",
                                             "out.nc").split()[0]), first)

    def test_attributes_describe_the_statistic(self):
        self.write_streams('file = "out.nc"\nevery = "2 steps"' + ALL_OPERATIONS)
        for given, mean, maximum in [
                ("area: time: mean", "area: time: mean", "area: mean time: maximum"),
                ("area:mean where sea time: point (interval: 1 hr)", "area: mean where sea time: mean",
                 "area: mean where sea time: maximum"),
                ("area: mean", "area: mean time: mean", "area: mean time: maximum")]:
            attrs = {"cell_methods": given, "long_name": "Air temperature", "units_metadata": "temperature: on_scale"}
            self.run_model(model_of({"T": (samples(2), {"attrs": attrs})}))
            with open_raw("out.nc") as file:
                self.assertEqual((file["mean"].cell_methods, file["maximum"].cell_methods), (mean, maximum))
                self.assertEqual([(file[name].long_name, file[name].units_metadata) for name in ("mean", "variance")],
                                 [("Air temperature", "temperature: on_scale"),
                                  ("variance of Air temperature", "temperature: difference")])

    def test_classes_are_not_averaged_over_time_but_a_mask_gives_a_fraction(self):
        self.write_streams('file = "out.nc"\nevery = "2 steps"\nfields = ["T"]')
        mask = (samples(2) > 280).astype("i4")
        self.assert_refused(model_of({"T": (13 + 4 * mask, {"attrs": {"flag_values": [13, 17]}})}), "holds classes")
        self.run_model(model_of({"T": (mask, {"attrs": {"flag_values": [0, 1]}})}))
        with open_raw("out.nc") as file:
            np.testing.assert_array_equal(file["T"][0], mask.mean(0))
            self.assertNotIn("flag_values", file["T"].ncattrs())

    def test_cell_measures_and_formula_terms_are_not_rounded_by_streams_copy_or_rules(self):
        fields = 'every = "1 step"\ntype = "double"\nfields = ["T", "PS", "volume"]\n'
        self.write_streams(fields + 'file = "stream.nc"\nkeep-bits = 4', fields + 'file = "plain.nc"')
        values = samples(1)
        self.run_model(model_of(
            {"T": (values, {"attrs": {"cell_measures": "volume: volume"}}), "PS": (values, {}), "volume": (values, {})},
            lambda out, *_: out.coordinate("lev", [1.0, 2, 3], attrs={"formula_terms": "sigma: lev ps: PS"})))
        self.millrace("copy", "--keep-bits", 4, "plain.nc", "copy.nc")
        del self.environment["MILLRACE_CONTACT"]
        (self.directory / "site.toml").write_text('[[file]]\nmatch = "rule.nc"\nkeep-bits = 4')
        self.millrace("copy", "--config", "site.toml", "plain.nc", "rule.nc")
        for path in "stream.nc", "copy.nc", "rule.nc":
            with self.subTest(path):
                self.assertEqual([(self.stored(path, name) == values).all() for name in ("T", "PS", "volume")],
                                 [False, True, True])
