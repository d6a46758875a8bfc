"""How `copy --regrid` and streams find the weights' source grid, and what they make of values that are not means."""
import pathlib
import shutil
import tempfile

import numpy as np
from harness import open_raw
from stream_harness import FILL, Rank, StreamTest, drive, samples
from weight_files import as_esmf, cdo, make_weights, matrix_of, regridded

DATA = pathlib.Path("/usr/share/ncarg/data")
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
LAT, LON = -90 + 11.25 * (np.arange(16) + 0.5), 12.0 * np.arange(30)
LATS, LONS = np.meshgrid(LAT, LON, indexing="ij")
PLANE = ("lat", "lon")
AXES = {"lat": (["lat"], LAT, NORTH), "lon": (["lon"], LON, EAST)}
VALUES = samples(1, (16, 30))[0]
LAND = np.sin(LATS / 9) + np.cos(LONS / 23) > 0.6


def write_file(variables, path="in.nc"):
    """`variables` has the dimensions, values and attributes of each."""
    with open_raw(path, "w") as file:
        for name, (dimensions, values, attrs) in variables.items():
            for dimension, length in zip(dimensions, values.shape):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, None if dimension == "time" else length)
            variable = file.createVariable(name, values.dtype, list(dimensions), fill_value=attrs.get("_FillValue"))
            variable.set_auto_maskandscale(False)
            variable[:] = values
            variable.setncatts({key: value for key, value in attrs.items() if key != "_FillValue"})


def model_with(variables, sent, static):
    """The same as a model: `sent` names its fields, `static` its static fields, and the rest are coordinates."""
    def body(io):
        with io.streams("output.toml", start="2000-01-01") as out:
            sends = []
            for name, (dimensions, values, attrs) in variables.items():
                if name not in [*sent, *static]:
                    out.coordinate(name, values, list(dimensions), attrs=attrs)
                    continue
                rank = Rank(io, values.shape)
                grid = out.grid(rank.cells, list(dimensions))
                if name in sent:
                    sends.append((out.field(name, grid, attrs=attrs), rank.part(values)))
                else:
                    out.static_field(name, grid, rank.part(values), attrs=attrs)
            out.advance(1)
            for field, values in sends:
                field.send(values)
    return body


class SourceGrids(StreamTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        home = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.template, cls.conservative = make_weights(home, "con", "r30x16", "r20x14")
        _, cls.bilinear = make_weights(home, "bil", "r30x16", "r20x14")
        cls.clean = regridded(cls.conservative, VALUES.ravel())

    def stream_model(self, variables, weights, sent=("T",), static=()):
        pathlib.Path("stream.nc").unlink(missing_ok=True)
        self.write_streams(f'file = "stream.nc"\nevery = "1 step"\nregrid = "{weights}"\ntype = "double"\n'
                           f'fields = {list(sent)}')
        return model_with(variables, sent, static)

    def both(self, variables, weights=None, name="T", **roles):
        """The variable as `copy` and as a stream regrid it."""
        weights = weights or self.conservative
        write_file(variables)
        self.millrace("copy", "--regrid", weights, "in.nc", "out.nc")
        self.run_model(self.stream_model(variables, weights, **roles), ranks=3)
        copied = self.masked("out.nc", name)
        return copied, self.masked("stream.nc", name).reshape(copied.shape)

    def assert_both(self, variables, expected, weights=None, rtol=1e-12, **roles):
        for result in self.both(variables, weights, **roles):
            self.assert_close(result, expected, rtol)

    def assert_both_refuse(self, variables, saying, weights=None, **roles):
        weights = weights or self.conservative
        write_file(variables)
        self.refused("copy", "--regrid", weights, "in.nc", "refused.nc", saying=saying)
        self.assert_refused(self.stream_model(variables, weights, **roles), saying, ranks=3)
        self.assertFalse(pathlib.Path("stream.nc").exists())

    def edited(self, original=None, **changes):
        """The weights in ESMF's layout. Each change is a variable's new values, or a function of the file."""
        with open_raw(as_esmf(original or self.conservative, "map.nc"), "a") as file:
            for name, change in changes.items():
                if name in file.variables:
                    file[name][:] = change(file) if callable(change) else change
                else:
                    file.setncattr(name, change)
        return "map.nc"

    def test_a_field_that_is_flipped_shifted_or_transposed_gives_the_bits_of_the_clean_one(self):
        clean, _ = self.both(AXES | {"T": (PLANE, VALUES, {})})
        self.assert_close(clean, self.clean, 1e-12)
        for y, x, shift, transposed in (-1, 1, 0, False), (1, 1, 15, False), (1, 1, 0, True), (-1, -1, 7, True):
            rows, columns = np.arange(16)[::y], np.roll(np.arange(30), shift)[::x]

            def saved(values, dimensions, attrs):
                values = values[rows][:, columns]
                return (dimensions[::-1], values.T, attrs) if transposed else (dimensions, values, attrs)

            with self.subTest(y=y, x=x, shift=shift, transposed=transposed):
                self.assert_both({"lat": (["lat"], LAT[rows].astype("f4"), NORTH), "T": saved(VALUES, PLANE, {}),
                                  "lon": (["lon"], (LON[columns] + 180) % 360 - 180, EAST)}, clean, rtol=0)
                self.assert_both({"latCell": saved(np.radians(LATS), "yx", {}), "T": saved(VALUES, "yx", {}),
                                  "lonCell": saved(np.radians(LONS), "yx", {})}, clean, rtol=0,
                                 static=["latCell", "lonCell"])

    def test_another_grid_of_the_same_size_is_refused(self):
        order = np.random.default_rng(0).permutation(480)
        moved = LATS.copy()
        moved[5, 5] += 11
        for variables, static in [
                (AXES | {"lon": (["lon"], LON + 6, EAST), "T": (PLANE, VALUES, {})}, []),
                ({"y": ("ji", moved, NORTH), "x": ("ji", LONS, EAST), "T": ("ji", VALUES, {})}, "xy"),
                ({name: (["ncol"], values.ravel()[order], attrs) for name, values, attrs in
                  [("y", LATS, NORTH), ("x", LONS, EAST), ("T", VALUES, {})]}, "xy")]:
            self.assert_both_refuse(variables, "'T'.* coordinates are not those of the weights' source", static=static)
            self.assertEqual(list(self.directory.glob("refused*")), [])

    def test_dummy_centres_masks_and_poles_are_tolerated(self):
        lats, lons = LATS.copy(), LONS.copy()
        lats[0], lats[3:5, :4], lons[3:5, :4], lats[7, 7], lons[8, 8], lons[0] = -90, -1, -1, 1e30, np.nan, LON + 9
        unused = np.arange(480) % 50 == 21
        weights = self.edited(mask_a=~unused, yc_a=np.where(unused, 45, LATS.ravel()))
        self.assert_both({"y": ("ji", lats[::-1], NORTH), "x": ("ji", lons[::-1], EAST), "T": ("ji", VALUES[::-1], {})},
                         self.clean, weights, static="xy")
        self.assert_both(AXES | {"T": (PLANE, VALUES, {})}, self.clean, self.edited(yc_a=0, xc_a=0))

    def test_real_files_agree_with_cdo_also_when_flipped(self):
        for path, name, rows in [("nug/tos_ocean_bipolar_grid.nc", "tos", "y"), ("nug/uv300.nc", "U", "lat"),
                                 ("nug/tas_rotated_grid_EUR11.nc", "tas", "rlat"), ("cdf/pop.nc", "t", "nlat"),
                                 ("nug/triangular_grid_ICON.nc", "S", None)]:
            with self.subTest(path):
                cdo("gennn,r72x36", f"-selname,{name}", DATA / path, "map.nc")
                cdo("remap,r72x36,map.nc", f"-selname,{name}", DATA / path, "cdo.nc")
                if rows:
                    self.tool("ncpdq", "-O", "-a", f"-{rows}", DATA / path, "in.nc")
                self.millrace("copy", "--regrid", "map.nc", "in.nc" if rows else DATA / path, "out.nc")
                self.assert_close(self.masked("out.nc", name), self.masked("cdo.nc", name), 2e-7)

    def test_a_staggered_grid_is_not_regridded_with_the_weights_of_another(self):
        variables = {f"{name}_{grid}": ("ji", values + offset, attrs) for grid, offset in (("T", 0), ("U", 5.6))
                     for name, values, attrs in (("lat", LATS, NORTH), ("lon", LONS, EAST))}
        variables |= {name: ("ji", VALUES, {"coordinates": f"lon_{name} lat_{name}"}) for name in "TU"}
        self.assert_both(variables, self.clean)
        with open_raw("out.nc") as file:
            self.assertEqual(list(file.variables)[2:], ["lat_U", "lon_U", "T", "U"])
            np.testing.assert_array_equal(file["U"][:], VALUES)
        self.assert_refused(self.stream_model(variables, self.conservative, sent="TU"), "cannot regrid field 'U'")

    def test_bounds_are_not_taken_for_the_source_grid(self):
        _, weights = make_weights(self.directory, "nn", "r2x16", "r4x4")
        write_file({"lat": (["lat"], LAT, NORTH | {"bounds": "edges"}), "lon": (["lon"], LON, EAST),
                    "edges": (["lat", "bnds"], LAT[:, None] + [-5, 5], {}), "T": (PLANE, VALUES, {})})
        self.refused("copy", "--regrid", weights, "in.nc", "out.nc", saying="16x2 cells, which no variable is on")

    def test_any_run_of_dimensions_may_be_the_source_grid(self):
        with open_raw(self.edited(), "a") as file:
            file.renameVariable("src_grid_dims", "unused")
        cube = ["nf", "Ydim", "Xdim"]
        faces = {"T": (cube, VALUES.reshape(6, 8, 10), {})}
        located = {"Xdim": (["Xdim"], np.arange(10.0), EAST), "Ydim": (["Ydim"], np.arange(8.0), NORTH),
                   "lats": (cube, LATS.reshape(6, 8, 10), NORTH), "lons": (cube, LONS.reshape(6, 8, 10), EAST)}
        for variables in faces, faces | located, {"T": (PLANE, VALUES, {})}, AXES | {"T": (PLANE, VALUES, {})}:
            self.assert_both(variables, self.clean, "map.nc")
        self.assert_both(AXES | {"lat": (["lat"], LAT[::-1], NORTH), "T": (PLANE, VALUES[::-1], {})}, self.clean,
                         "map.nc")

    def test_only_horizontal_coordinates_are_replaced_whatever_their_dimensions(self):
        variables = {"XLAT": ("yx", LATS, NORTH), "XLONG": ("yx", LONS, EAST),
                     "height": ("yx", VALUES, {"standard_name": "surface_altitude"}),
                     "T": ("yx", VALUES, {"coordinates": "XLONG XLAT height"})}
        for static in [], ["height"]:
            self.assert_both(variables, self.clean, name="height", static=static)
        write_file({name: (["time", *dimensions], np.stack([values] * 3), attrs)
                    for name, (dimensions, values, attrs) in variables.items()})
        self.millrace("copy", "--regrid", self.conservative, "in.nc", "out.nc")
        for path in "out.nc", "stream.nc":
            with open_raw(path) as file:
                self.assertEqual((file["T"].coordinates, list(file.variables)[-3:]),
                                 ("height", ["lon", "height", "T"]))

    def test_longitudes_are_monotonic_and_unwritten_corners_give_no_bounds(self):
        _, weights = make_weights(self.directory, "con", "r30x16", "global_10")
        cdo(f"remap,global_10,{weights}", self.template, "cdo.nc")
        variables = AXES | {"T": (PLANE, VALUES, {})}
        longitudes = self.masked("cdo.nc", "lon")
        self.assert_both(variables, longitudes, weights, name="lon")
        with open_raw(self.edited(weights), "a") as file:
            file["xv_b"][:] %= 360
        self.assert_both(variables, longitudes, "map.nc", name="lon")
        self.assert_close(self.masked("out.nc", "lon_bnds"), longitudes[:, None] + [-5, 5], 0, 1e-9)
        for unwritten in 0, 9.969209968386869e36:
            self.assert_both(variables, self.clean, self.edited(xv_b=unwritten, yv_b=unwritten))
            for path in "out.nc", "stream.nc":
                with open_raw(path) as file:
                    self.assertNotIn("lat_bnds", file.variables)
                    self.assertNotIn("bounds", file["lat"].ncattrs())

    def test_a_restart_goes_on_in_a_file_whose_longitudes_jump(self):
        _, weights = make_weights(self.directory, "con", "r30x16", "global_10")
        self.write_streams(f'file = "out.nc"\nevery = "1 step"\nregrid = "{weights}"\nfields = ["T"]')
        options = {"shape": (16, 30), "dimensions": PLANE}
        self.run_model(drive({"T": [VALUES]}, checkpoint="state.nc", **options))
        with open_raw("out.nc", "a") as file:
            file["lon"][:] %= 360
        self.run_model(drive({"T": [VALUES]}, restart="state.nc", **options))
        self.assert_close(self.masked("out.nc", "T"), regridded(weights, np.stack([VALUES.ravel()] * 2)), 2e-7)

    def test_a_runoff_map_keeps_the_water(self):
        def to_mouths(file):
            file["row"][:] = (file["row"][:] - 1) // 12 * 12 + 1
            columns = file["col"][:] - 1
            return file["area_a"][:][columns] / np.bincount(columns)[columns] / file["area_b"][:][file["row"][:] - 1]

        runoff = np.ma.array(VALUES, mask=LAND)
        for result in self.both(AXES | {"T": (PLANE, runoff.filled(FILL), {"_FillValue": FILL})},
                                self.edited(S=to_mouths)):
            with open_raw("map.nc") as file:
                np.testing.assert_allclose((result.ravel() * file["area_b"][:]).sum(),
                                           (runoff.ravel() * file["area_a"][:]).sum(), rtol=1e-12)

    def test_one_odd_row_does_not_make_a_runoff_map(self):
        weights = self.edited(S=lambda file: file["S"][:] * np.where(file["row"][:] == 1, 0.05, 1))
        constant = np.where(LAND, FILL, np.full(VALUES.shape, 280.0))
        for result in self.both(AXES | {"T": (PLANE, constant, {"_FillValue": FILL})}, weights):
            np.testing.assert_allclose(result.ravel()[1:].compressed(), 280)

    def test_weights_for_a_model_s_own_areas_keep_the_integral_as_in_ncremap(self):
        weights = self.edited(S=lambda file: file["S"][:] / 2, area_b=lambda file: file["area_b"][:] * 2,
                              normalization="destarea")
        self.assert_both(AXES | {"T": (PLANE, VALUES, {})}, self.clean / 2, weights)
        self.tool("env", "LD_PRELOAD=", "ncremap", "-m", weights, "in.nc", "nco.nc")
        self.assert_close(self.masked("out.nc", "T"), self.masked("nco.nc", "T"), 1e-12)
        packed = (PLANE, np.rint((VALUES - 200) * 100).astype("i2"), {"scale_factor": 0.01, "add_offset": 200.0})
        self.assert_both(AXES | {"T": packed}, self.clean / 2, weights, rtol=1e-4)

    def test_weights_that_add_up_to_the_covered_fraction_or_area_give_means(self):
        covered = np.random.default_rng(0).uniform(0.01, 1, 280)
        for normalization, unit in ("destarea", lambda file: 1), ("none", lambda file: file["area_b"][:]):
            weights = self.edited(S=lambda file: file["S"][:] * (covered * unit(file))[file["row"][:] - 1],
                                  frac_b=covered, normalization=normalization)
            self.assert_both(AXES | {"T": (PLANE, VALUES, {})}, self.clean, weights)

    def test_negative_weights_stay_within_the_sources_where_some_are_missing(self):
        shutil.copy(self.bilinear, "cubic.nc")
        with open_raw("cubic.nc", "a") as file:
            file["remap_matrix"][:] = np.tile([[0.6], [-0.55], [1.05], [-0.1]], (280, 1))
        sea = np.ma.array(VALUES, mask=LAND).ravel()
        linked = matrix_of("cubic.nc") != 0
        sources = np.ma.array(np.broadcast_to(sea.data, linked.T.shape), mask=~linked.T | sea.mask)
        plain = regridded("cubic.nc", sea).ravel()
        expected = np.ma.where(sea.mask @ linked, plain.clip(sources.min(1), sources.max(1)), plain)
        self.assertGreater(abs(expected - plain).max(), 20)
        self.assert_both(AXES | {"T": (PLANE, sea.filled(FILL).reshape(16, 30), {"_FillValue": FILL})},
                         expected.reshape(14, 20), "cubic.nc", rtol=1e-11)

    def test_a_cell_gets_the_class_with_the_most_weight(self):
        shutil.copy(self.conservative, "uneven.nc")
        with open_raw("uneven.nc", "a") as file:  # so that no two classes weigh the same
            rows = file["dst_address"][:]
            weights = file["remap_matrix"][:, 0] * np.random.default_rng(0).uniform(0.9, 1.1, len(rows))
            file["remap_matrix"][:, 0] = weights / np.bincount(rows, weights)[rows]
        classes = np.int16([13, 17, 40])
        codes = np.where(LAND, -1, np.random.default_rng(0).choice(classes, (16, 30))).astype("i2")
        shares = (codes.ravel() == classes[:, None]) @ matrix_of("uneven.nc")
        expected = np.ma.array(classes[shares.argmax(0)], mask=shares.sum(0) == 0).reshape(14, 20)
        self.assert_both(AXES | {"T": (PLANE, codes, {"flag_values": classes, "_FillValue": np.int16(-1)})}, expected,
                         "uneven.nc")

    def test_totals_are_kept_or_refused(self):
        for values in VALUES, np.full((16, 30), 30000, "i2"):
            amounts = np.ma.array(values, mask=LAND)
            variables = AXES | {"T": (PLANE, amounts.filled(-1), {"cell_methods": "area: sum", "_FillValue": -1})}
            for result in self.both(variables):
                np.testing.assert_allclose(result.sum(), amounts.sum(), rtol=1e-9)
        self.assert_both_refuse(variables, "only conservative weights", self.bilinear)
        self.assert_both_refuse(variables, "cannot keep totals", self.edited(area_a=lambda file: file["area_a"][:] / 2))

    def test_directions_and_components_along_a_turned_grid_are_refused(self):
        self.assert_both_refuse(AXES | {"T": (PLANE, VALUES, {"standard_name": "wind_from_direction"})}, "directions")
        wind = {"T": ("ji", VALUES, {"standard_name": "x_wind"})}
        self.assert_both(wind, self.clean)
        self.assert_both_refuse(wind, "do not point east", self.edited(yc_a=(LATS / 2 + LONS / 10).ravel()))

    def test_the_same_values_are_missing_as_in_streams(self):
        sea = np.ma.array(VALUES, mask=LAND)
        expected = regridded(self.conservative, sea.ravel())
        for marker, attrs in [(-99, {"valid_range": [100.0, 400]}), (999, {"valid_max": 400.0}), (0, {"_FillValue": 0}),
                              (1e20, {"missing_value": np.float32(1e20)}), (np.nan, {"_FillValue": np.nan}),
                              (-99.9, {"missing_value": np.float32(-99.9)}), (np.nan, {})]:
            with self.subTest(attrs):
                variables = AXES | {name: (PLANE, sea.filled(marker), attrs) for name in "Th"}
                self.assert_both(variables, expected, static="h")
                self.assert_close(self.masked("stream.nc", "h"), expected, 1e-12)
        broken = sea.filled(FILL)
        broken[8, 8] = np.nan
        for result in self.both(AXES | {"T": (PLANE, broken, {"_FillValue": FILL})}):
            np.testing.assert_array_equal(np.isnan(result.data).ravel(), matrix_of(self.conservative)[8 * 30 + 8] != 0)

    def test_no_byte_is_missing_without_an_attribute(self):
        for value in np.uint8(255), np.int8(-127):
            self.assert_both(AXES | {"T": (PLANE, VALUES, {}), "h": (PLANE, np.full((16, 30), value), {})},
                             np.full((14, 20), value), name="h", static="h")

    def test_a_marker_without_an_attribute_is_refused_unless_it_is_named(self):
        for marker in 1e20, np.float32(-9.99999979e33):
            self.assert_both_refuse(AXES | {"T": (PLANE, np.where(LAND, marker, VALUES), {})},
                                    "'T' holds .*looks like a mark.*--missing-value")
            self.assertEqual(list(self.directory.glob("refused*")), [])
        self.millrace("copy", "--regrid", self.conservative, "--missing-value", "-1e34", "in.nc", "out.nc")
        self.assert_close(self.masked("out.nc", "T"),
                          regridded(self.conservative, np.ma.array(VALUES, mask=LAND).ravel()), 1e-12)
        self.assert_both(AXES | {"T": (PLANE, VALUES * 1e30, {})}, self.clean * 1e30)
