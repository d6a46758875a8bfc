"""Regridding by `millrace copy` and by streams, judged by ncremap, CDO and NumPy."""
import json
import pathlib
import shutil
import tempfile

import millrace
import numpy as np
import xarray
from harness import open_raw
from stream_harness import DEFAULT_FILL, FILL, Rank, StreamTest, drive, samples
from weight_files import as_esmf, cdo, make_weights, regridded

CAMSE = "/usr/share/ncarg/data/nug/camse_unstructured_grid.nc"
LEVELS = 19


def ocean(shape, cells, seed=0):
    """Values whose last axis but one is depth, with more land at each level."""
    values = samples(1, (*shape, cells), seed)[0]
    floor = (np.sin(np.arange(cells) / 40) + 0.7) * shape[-1]
    return np.ma.array(values, mask=np.broadcast_to(np.arange(shape[-1])[:, None] > floor, values.shape))


class Regridding(StreamTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        home = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.mesh, cls.conservative = make_weights(home, "con", "gme8", "r24x12")
        cls.latlon, cls.bilinear = make_weights(home, "bil", "r30x16", "r20x14")
        _, cls.to_mesh = make_weights(home, "con", "r30x16", "gme8")
        with open_raw(cls.mesh) as file:
            cls.cells = file["const"].size

    def write_input(self, template):
        """Adds fields to a copy of the template, and returns them with the grid flattened."""
        shutil.copy(template, "in.nc")
        with open_raw("in.nc", "a") as file:
            like = file["const"]
            file.createDimension("time", None)
            file.createDimension("lev", LEVELS)
            file.createVariable("time", "f8", ["time"])[:] = [0, 1]
            file["time"].units = "days since 2000-01-01"
            file.createVariable("lev", "f8", ["lev"])[:] = np.arange(LEVELS)
            file["lev"].axis = "Z"
            fields = {"surface": (["time"], samples(2, (like.size,))),
                      "air": (["time", "lev"], samples(2, (LEVELS, like.size)).astype("f4")),
                      "sea": (["time", "lev"], ocean((2, LEVELS), like.size))}
            for name, (leading, values) in fields.items():
                variable = file.createVariable(name, values.dtype, [*leading, *like.dimensions], fill_value=FILL)
                variable.setncatts({key: like.getncattr(key) for key in like.ncattrs()})
                variable[:] = np.ma.filled(values, FILL).reshape(*values.shape[:-1], *like.shape)
        return {name: values for name, (_, values) in fields.items()}

    def assert_fields_agree(self, other, names):
        for name in names:
            with self.subTest(name):
                tolerance = 2e-7 if name == "air" else 1e-11
                self.assert_close(self.masked("out.nc", name), self.masked(other, name), tolerance)

    def test_ncremap_agrees(self):
        for template, weights in (self.mesh, self.conservative), (self.latlon, self.bilinear):
            fields = self.write_input(template)
            as_esmf(weights, "map.nc")
            self.millrace("copy", "--regrid", "map.nc", "in.nc", "out.nc")
            # NCO 5.1 overruns a buffer of its own, which a preloaded sanitizer would report.
            self.tool("env", "LD_PRELOAD=", "ncremap", "--rnr_thr=0", "-m", "map.nc", "-v", ",".join(fields),
                      "in.nc", "nco.nc")
            with open_raw("nco.nc", "a") as file:  # NCO stores NaN where only links of weight 0 are valid
                file["sea"][:] = np.where(np.isnan(file["sea"][:]), FILL, file["sea"][:])
            self.assert_fields_agree("nco.nc", [*fields, "lat", "lon"])
            self.assertTrue(0 < self.masked("out.nc", "sea")[0, 0].count() < self.masked("out.nc", "air")[0, 0].size)

    def test_cdo_agrees(self):
        # With a mask, CDO makes bilinear weights anew and drops each cell that lacks a neighbour.
        for template, weights, grid, names in [(self.mesh, self.conservative, "r24x12", ["sea", "lat", "lon"]),
                                               (self.latlon, self.bilinear, "r20x14", ["lat", "lon"])]:
            self.write_input(template)
            self.millrace("copy", "--regrid", weights, "--compression", "deflate", "in.nc", "out.nc")
            cdo(f"remap,{grid},{weights}", "in.nc", "cdo.nc")
            self.assert_fields_agree("cdo.nc", ["surface", "air", *names])

    def test_a_conservative_map_keeps_the_area_integral_and_gives_bounds(self):
        fields = self.write_input(self.mesh)
        self.millrace("copy", "--regrid", self.conservative, "in.nc", "out.nc")
        with open_raw(self.conservative) as weights, open_raw("out.nc") as file:
            area = np.diff(np.sin(np.radians(file["lat_bnds"][:]))) * np.diff(np.radians(file["lon_bnds"][:])).T
            self.assertAlmostEqual(area.sum(), 4 * np.pi)
            np.testing.assert_allclose((file["surface"][:] * area).sum((1, 2)),
                                       fields["surface"] @ weights["src_grid_area"][:], rtol=1e-9)
            self.assertEqual(file["sea"].dimensions, ("time", "lev", "lat", "lon"))
            self.assertNotIn("coordinates", file["sea"].ncattrs())
            self.assertEqual(file["lon_bnds"][0].tolist(), [-7.5, 7.5])

    def test_a_real_unstructured_field_has_the_same_bits_on_any_number_of_aggregators(self):
        self.tool("ncatted", "-a", "coordinates,T850,c,c,lon lat", CAMSE, "located.nc")
        cdo("gendis,global_1", "located.nc", "map.nc")
        del self.environment["MILLRACE_CONTACT"]
        for aggregators, clients in (1, 1), (2, 3), (5, 4):
            self.millrace("copy", "--regrid", "map.nc", "--aggregators", aggregators, "--clients", clients, CAMSE,
                          f"{aggregators}.nc")
            self.assert_same_file("1.nc", f"{aggregators}.nc")
        cdo("remap,global_1,map.nc", "located.nc", "cdo.nc")
        self.assert_close(self.masked("1.nc", "T850"), self.masked("cdo.nc", "T850"), 2e-7)
        with xarray.open_dataset("1.nc") as dataset:
            self.assertEqual(dict(dataset["T850"].sizes), {"lat": 180, "lon": 360})
            self.assertEqual(list(dataset["lat"].values), list(np.arange(-89.5, 90)))

    def test_records_larger_than_the_memory_give_the_same_bits(self):
        fields = self.write_input(self.mesh)
        with open_raw("in.nc", "a") as file:
            file.createDimension("few", 3)
            file.createVariable("few_levels", "f8", ["few", *file["const"].dimensions])[:] = fields["air"][0, :3]
        self.millrace("copy", "--regrid", self.conservative, "in.nc", "large.nc")
        del self.environment["MILLRACE_CONTACT"]
        for rearranger, encoding in ("box", []), ("subset", ["--compression", "deflate", "--verify"]):
            self.millrace("copy", "--regrid", self.conservative, "--memory", "400KiB", "--aggregators", 3, "--staging",
                          "4KiB", "--rearranger", rearranger, "--decomp", "random", *encoding, "in.nc", "small.nc")
            for name in *fields, "few_levels":
                np.testing.assert_array_equal(self.stored("small.nc", name), self.stored("large.nc", name))

    def test_other_types_orders_and_markers(self):
        values = ocean((3,), self.cells)
        with open_raw("in.nc", "w") as file:
            for name, length in ("nCells", self.cells), ("nVertLevels", 3), ("text", 2):
                file.createDimension(name, length)
            file.createVariable("levels_last", "f8", ["nCells", "nVertLevels"])[:] = values.filled(np.nan).T
            file.createVariable("counts", "i2", ["nVertLevels", "nCells"], fill_value=-1)
            file["counts"][:] = values.filled(-1).astype("i2")
            file.createVariable("old", "f4", ["nVertLevels", "nCells"])[:] = values.filled(-999)
            file["old"].missing_value = np.float32([-999, -888])
            for level, marker in (1, -888), (2, DEFAULT_FILL):
                file["old"][level] = values[level].filled(marker)
            file.createVariable("names", "S1", ["nCells", "text"])
            file.createVariable("scalar", "f8")[...] = 7
        self.refused("copy", "--regrid", self.conservative, "--min-area", 0.6, "in.nc", "out.nc",
                     saying="lacks the variable 'names', which cannot be regridded")
        expected = regridded(self.conservative, values, 0.6)
        self.assertLess(expected.count(), regridded(self.conservative, values).count())
        self.assert_close(self.masked("out.nc", "levels_last"), expected)
        self.assert_close(self.masked("out.nc", "old"), expected, 2e-7)
        counts = regridded(self.conservative, values.astype("i2"), 0.6)
        self.assert_close(self.masked("out.nc", "counts"), counts, 0, 0.5001)
        self.assertEqual(self.stored("out.nc", "scalar"), 7)

    def test_only_what_describes_the_source_grid_is_replaced(self):
        with open_raw("in.nc", "w") as file:
            for name, length in ("time", None), ("ncol", self.cells), ("other", self.cells), ("nv", 6), ("nbnd", 4):
                file.createDimension(name, length)
            for name, dimensions, attributes in [
                    ("latCell", ["ncol"], {"bounds": "corners"}), ("corners", ["ncol", "nv"], {}),
                    ("depth", ["ncol"], {"axis": "Z"}), ("area", ["time", "ncol"], {}),
                    ("storm", ["time", "ncol"], {"units": "degrees_north"}), ("aside", ["other"], {})]:
                file.createVariable(name, "f4", dimensions).setncatts(attributes)
        result = self.millrace("copy", "--regrid", self.conservative, "in.nc", "out.nc")
        self.assertRegex(result.stdout, r"\(ncol\) to 12x24 cells\n +replaced +latCell, corners,")
        self.assertIn("copied as they are: aside", result.stderr)
        with open_raw("out.nc") as file:
            self.assertEqual(list(file.variables)[4:], ["depth", "area", "storm", "aside"])
            self.assertEqual(list(file.dimensions), ["time", "other", "nbnd", "lat", "lon", "nbnd2"])
            self.assertEqual(file.map_file, str(self.conservative))

    def test_min_area_counts_what_the_source_grid_does_not_cover(self):
        cdo("-f", "nc", "-sellonlatbox,20,100,-30,40", "-const,1,r30x16", "in.nc")
        cdo("gencon,r24x12", "in.nc", "map.nc")
        with open_raw("map.nc", "a") as file:  # as ESMF gives it; CDO says 1 for every cell that is reached
            file["dst_grid_frac"][::3] *= 0.5
        counts = []
        for min_area in 0, 0.7:
            self.millrace("copy", "--regrid", "map.nc", "--min-area", min_area, "in.nc", "out.nc")
            self.assert_close(self.masked("out.nc", "const"),
                              regridded("map.nc", np.ones(self.stored("in.nc", "const").size), min_area), 1e-7)
            counts.append(self.masked("out.nc", "const").count())
        self.assertGreater(*counts)

    def test_a_stream_takes_the_statistic_then_regrids_then_cuts_the_region(self):
        common = f'every = "3 steps"\nregrid = "{self.conservative}"\ntype = "double"\n'
        self.write_streams(common + 'file = "all.nc"\noperation = "maximum"\nfields = ["T"]',
                           common + 'file = "part.nc"\nfields = ["T", { name = "Tf", from = "T", type = "float" }]\n'
                           'min-area = 0.5\nregion = { lev = [1, 4], lat = [2, 9], lon = [20, 24] }',
                           'file = "native.nc"\nevery = "3 steps"\nfields = ["T"]')
        values, land = ocean((6, 5), self.cells), samples(1, (self.cells,))[0]

        def define(out, rank, grid):
            columns = Rank(rank.io, (self.cells,))
            plane = out.grid(columns.cells, "ncol")
            for name, attrs in ("lat", {"units": "degrees_north"}), ("area", {}), ("land", {}):
                out.static_field(name, plane, columns.part(land), attrs=attrs)
            out.coordinate("lev", np.arange(5.0))

        def model(steps, **options):
            return drive({"T": values.filled(FILL)[steps]}, shape=(5, self.cells), define=define, **options)

        self.run_model(model(slice(0, 4), checkpoint="state.nc"), ranks=3)
        self.run_model(model(slice(4, 6), restart="state.nc"))
        windows = values.reshape(2, 3, 5, self.cells)
        self.assert_close(self.masked("all.nc", "T"), regridded(self.conservative, windows.max(1)))
        self.assert_close(self.masked("all.nc", "land"), regridded(self.conservative, land))
        part = regridded(self.conservative, windows.mean(1), 0.5)[:, 1:4, 2:9, 20:]
        self.assert_close(self.masked("part.nc", "T"), part)
        self.assert_close(self.masked("part.nc", "Tf"), part, 2e-7)
        self.assert_close(self.masked("native.nc", "T"), windows.mean(1), 1e-7)
        with open_raw("part.nc") as file:
            self.assertEqual(list(file.variables), ["time", "time_bnds", "lat", "lon", "lat_bnds", "lon_bnds", "land",
                                                    "lev", "T", "Tf"])
            self.assertEqual([list(file[name][:]) for name in ("lev", "lon")], [[1, 2, 3], [300, 315, 330, 345]])
            self.assertEqual(file["lat_bnds"][0].tolist(), [-60, -45])

    def test_a_destination_that_is_not_rectangular(self):
        self.write_streams(f'file = "out.nc"\nevery = "1 step"\nregrid = "{self.to_mesh}"\ntype = "double"\n'
                           'fields = ["T"]\nregion = { ncol = [100, 300] }')
        values = samples(1, (16, 30))
        self.run_model(drive({"T": values}, shape=(16, 30), dimensions=("y", "x")), ranks=3)
        self.assert_close(self.masked("out.nc", "T"), regridded(self.to_mesh, values.reshape(1, -1))[:, 100:300])
        with open_raw("out.nc") as file, open_raw(self.to_mesh) as weights:
            self.assertEqual((file["T"].dimensions, file["T"].coordinates), (("time", "ncol"), "lat lon"))
            for name, source in ("lat", "dst_grid_center_lat"), ("lon_bnds", "dst_grid_corner_lon"):
                np.testing.assert_allclose(file[name][:], np.degrees(weights[source][100:300]), atol=1e-9)

    def damaged(self, name, index, value):
        path = f"{name}{value}.nc"
        shutil.copy(self.conservative, path)
        with open_raw(path, "a") as file:
            file[name][index] = value
        return path

    def test_wrong_weights_are_refused_before_any_output(self):
        self.write_input(self.mesh)
        cdo("genbic,r20x14", self.latlon, "bicubic.nc")
        cdo("genlaf,r24x12", self.mesh, "largest.nc")
        pathlib.Path("cut.nc").write_bytes(self.conservative.read_bytes()[:-1000])
        cases = [(self.bilinear, f"source grid of 16x30 cells.* is (2x)?19x{self.cells}"),
                 (self.damaged("src_address", -1, self.cells + 1), f"is {self.cells + 1}, but .* 1 to {self.cells}"),
                 (self.damaged("dst_address", 5, 0), r"dst_address\[5\] is 0, but .* 1 to 288"),
                 (self.damaged("remap_matrix", 7, np.nan), r"remap_matrix\[7\] is not a finite"),
                 (self.damaged("dst_grid_dims", 0, 25), "25 by 12, but that grid has 288 cells"),
                 ("in.nc", "no known kind"), ("bicubic.nc", "4 weights for each link"), ("largest.nc", "Largest"),
                 ("cut.nc", "cut.nc")]
        for weights, saying in cases:
            with self.subTest(saying):
                self.write_streams('file = "out.nc"\nevery = "1 step"\nfields = ["T"]',
                                   f'file = "out2.nc"\nevery = "1 day"\nfields = ["T"]\nregrid = "{weights}"')
                before = self.files()
                self.refused("copy", "--regrid", weights, "in.nc", "out.nc", saying=saying)
                shape = (LEVELS, self.cells)
                self.assert_refused(drive({"T": samples(2, shape)}, shape=shape), "output.toml, line 9: .*" + saying)
                self.assertEqual(self.files(), before)

    def test_levels_times_columns_are_not_taken_for_the_source_grid(self):
        self.write_streams(f'file = "out.nc"\nevery = "1 step"\nfields = ["T"]\nregrid = "{self.conservative}"')
        shape = (2, self.cells // 2)
        self.assert_refused(drive({"T": samples(1, shape)}, shape=shape), f"{self.cells} cells, but field 'T' is 2x")

    def test_a_transposed_grid_is_refused(self):
        self.write_streams(f'file = "out.nc"\nevery = "1 step"\nfields = ["T"]\nregrid = "{self.bilinear}"')
        self.assert_refused(drive({"T": samples(1, (30, 16))}, shape=(30, 16)), "16x30 cells, but field 'T' is 30x16")

    def test_weights_count_against_the_memory_as_plan_says(self):
        self.write_input(self.mesh)
        self.write_streams(f'file = "out.nc"\nevery = "1 step"\nfields = ["T"]\nregrid = "{self.conservative}"')
        plan = ["plan", "--like", "in.nc", "--regrid", self.conservative, "--aggregators", 2, "--json"]
        planned = json.loads(self.millrace(*plan, "--memory", "1MiB").stdout)["weights_bytes"]
        self.refused(*plan, "--memory", "128KiB", saying="the weights take .* raise --memory")

        def model(io):
            def held():
                io.create("other.nc").close()  # so that the earlier calls are carried out
                status = json.loads(self.millrace("status", "--json", "--contact", server.contact).stdout)
                return status["aggregators"][0]["weights_bytes"]

            def load():
                out = io.streams("output.toml", start="2000-01-01")
                out.field("T", out.grid(Rank(io, (self.cells,)).cells, "ncol"))
                out.advance(1)
                return out

            loaded = [load()]
            self.assertLess(abs(held() / planned - 1), 0.15)
            with self.assertRaisesRegex(millrace.Error, "weights take at least .* raise --memory to \\d+ MiB"):
                for _ in range(5):
                    loaded.append(load())
            for out in loaded:
                with self.assertRaisesRegex(millrace.Error, "not sent"):
                    out.close()
            self.assertEqual(held(), 0)

        with millrace.local_server(aggregators=2, memory="1MiB") as server:
            self.run_model(model, ranks=1, contact=server.contact)
