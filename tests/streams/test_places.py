"""`box` and `points`, judged by CDO and NumPy."""
import netCDF4
import numpy as np
import xarray
from harness import open_raw
from stream_harness import Rank, StreamTest, drive, samples
from weight_files import cdo, make_weights

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
HEAD = 'file = "out.nc"\nevery = "1 hour"\ntype = "double"\nfields = ["T"]\n'
BOXES = [(20, 100, -30, 45), (-50, 50, -5, 25), (330, 30, 0, 60), (170, -170, -80, 80), (-180, 180, -20, 20)]
POINTS = [("Papa", 50.1, -144.9), ("Mauna Loa", 19.5, -155.6), ("Ny-Ålesund", 78.9, 11.9), ("Papa 2", 50.2, 215.1),
          ("Greenwich", 51.5, -0.1)]
STATIONS = "points = [" + ", ".join('{{ name = "{}", lat = {}, lon = {} }}'.format(*each) for each in POINTS) + "]"


def box(west, east, south, north):
    return f"box = {{ lat = [{south}, {north}], lon = [{west}, {east}] }}"


def nearest(latitudes, longitudes):
    north, east = np.radians(latitudes.ravel()), np.radians(longitudes.ravel())
    return [np.argmax(np.sin(north) * np.sin(y) + np.cos(north) * np.cos(y) * np.cos(east - x))
            for y, x in np.radians([each[1:] for each in POINTS])]


class Places(StreamTest):
    def setUp(self):
        super().setUp()
        self.enterContext(self.warnings())

    def make_grid(self, kind):
        """Writes whole.nc, with two levels of T, and returns a model of it."""
        source = "gme8" if kind == "unstructured" else "r36x18"
        cdo("-f", "nc", "-b", "F64", f"-setgridtype,{kind}", "-setname,T", f"-const,1,{source}", "flat.nc")
        with open_raw("flat.nc") as flat:
            self.latitudes, self.longitudes = flat["lat"][:], flat["lon"][:]
            horizontal, sizes = flat["T"].dimensions, flat["T"].shape
        if kind == "curvilinear":
            self.latitudes = 0.9 * self.latitudes + 4 * np.sin(np.radians(self.longitudes))
            self.longitudes = self.longitudes + self.latitudes / 50
        self.values = samples(1, (2, *sizes))
        with netCDF4.Dataset("whole.nc", "w") as file:
            for name, length in zip(("lev", *horizontal), (2, *sizes)):
                file.createDimension(name, length)
            for axis, name, values, units in (0, "lat", self.latitudes, NORTH), (1, "lon", self.longitudes, EAST):
                file.createVariable(name, "f8", [horizontal[axis]] if kind == "regular" else horizontal)[:] = values
                file[name].setncatts(units)
            file.createVariable("T", "f8", ("lev", *horizontal))[:] = self.values[0]
            if kind != "regular":
                file["T"].coordinates = "lat lon"
            if kind == "unstructured":
                file["T"].CDI_grid_type = kind

        def define(out, rank, _):
            if kind == "regular":
                out.coordinate("lat", self.latitudes, ["lat"], attrs=NORTH)
                out.coordinate("lon", self.longitudes, ["lon"], attrs=EAST | {"bounds": "lon_bnds"})
                out.coordinate("lon_bnds", self.longitudes[:, None] + [-5, 5], ["lon", "nbnd"])
                return
            plane = Rank(rank.io, sizes)
            grid = out.grid(plane.cells, horizontal)
            out.static_field("lat", grid, plane.part(self.latitudes), attrs=NORTH)
            out.static_field("lon", grid, plane.part(self.longitudes), attrs=EAST)
        return drive({"T": self.values}, shape=(2, *sizes), dimensions=("lev", *horizontal), define=define)

    def assert_like_cdo(self, ends, whole="whole.nc", rtol=0):
        west, east, south, north = ends
        cdo(f"sellonlatbox,{west},{east + 360 * (east < west)},{south},{north}", whole, "cdo.nc")
        ours, theirs = self.stored("out.nc", "T"), self.stored("cdo.nc", "T")
        self.assert_close(ours[0], theirs.reshape(theirs.shape[-ours[0].ndim:]), rtol)
        self.assert_close(self.stored("out.nc", "lat"), self.stored("cdo.nc", "lat"))

    def test_boxes_on_a_regular_grid(self):
        model = self.make_grid("regular")
        for ends in BOXES:
            with self.subTest(ends):
                self.write_streams(HEAD + box(*ends))
                self.run_model(model, ranks=3)
                self.assert_like_cdo(ends)
                longitudes = self.stored("out.nc", "lon")
                self.assert_close(longitudes % 360, self.stored("cdo.nc", "lon") % 360)
                self.assertEqual(set(np.diff(longitudes)), {10})
                self.assert_close(self.stored("out.nc", "lon_bnds"), longitudes[:, None] + [-5, 5])

    def test_boxes_on_curvilinear_and_unstructured_grids(self):
        for kind, boxes in ("curvilinear", [*BOXES[:2], BOXES[3]]), ("unstructured", BOXES):
            model = self.make_grid(kind)
            for ends in boxes:
                with self.subTest((kind, ends)):
                    ends = (ends[0] + 0.01, ends[1] + 0.01, *ends[2:])
                    self.write_streams(HEAD + box(*ends))
                    self.run_model(model, ranks=3)
                    self.assert_like_cdo(ends)

    def test_a_box_without_width_is_a_section(self):
        for kind in "regular", "curvilinear":
            model = self.make_grid(kind)
            self.write_streams(HEAD + box(-21, -21, -28, 28))
            self.run_model(model)
            self.assertEqual(self.stored("out.nc", "T").shape[-1], 1)
            self.assertIn(self.values[0, 1, 9, 34], self.stored("out.nc", "T")[0, 1])

    def test_points_are_time_series_of_the_nearest_cells(self):
        for kind in "regular", "curvilinear", "unstructured":
            model = self.make_grid(kind)
            self.write_streams(HEAD + STATIONS)
            self.run_model(model, ranks=3)
            north, east = self.latitudes, self.longitudes
            if kind == "regular":
                east, north = np.meshgrid(east, north)
            cells = nearest(north, east)
            with xarray.open_dataset("out.nc", decode_times=False) as file:
                self.assertEqual((file["T"].dims, file.featureType), (("time", "lev", "station"), "timeSeriesProfile"))
                self.assert_close(file["T"].values[0], self.values.reshape(2, -1)[:, cells])
                self.assert_close(file["T"].lat.values, north.ravel()[cells])
                self.assert_close(file["T"].lon.values, east.ravel()[cells])
                self.assertEqual(list(file["T"].station_name.values), [each[0] for each in POINTS])

    def test_staggered_grids_each_take_their_own_cells(self):
        values = samples(1, (4,))

        def define(out, rank, grid):
            faces = out.grid(rank.cells, ["ncol"])
            for name, on, shift in ("", grid, 0), ("_u", faces, 5):
                out.static_field("lat" + name, on, rank.part(np.zeros(4)), attrs=NORTH)
                out.static_field("lon" + name, on, rank.part(10.0 * np.arange(4) + shift), attrs=EAST)
            out.static_field("depth_u", faces, rank.part(np.arange(4.0)))
            out.static_field("area_u", faces, rank.part(np.arange(4.0)))
        self.write_streams('file = "out.nc"\nevery = "1 hour"\ntype = "double"\nfields = ["T", "depth_u"]\n'
                           'points = [{ name = "a", lat = 0, lon = 17 }]')
        self.run_model(drive({"T": values}, shape=(4,), dimensions=["ncol"], define=define))
        self.assertEqual([self.stored("out.nc", name).item() for name in ("T", "lon", "depth_u", "lon_u", "area_u")],
                         [values[0, 2], 20, 1, 15, 1])

    def test_a_cyclic_column_is_stored_once_and_faces_are_joined(self):
        def regular(out, *_):
            out.coordinate("lat", [0.0], ["lat"], attrs=NORTH)
            out.coordinate("lon", 90.0 * np.arange(5), ["lon"], attrs=EAST)

        def faces(out, rank, grid):
            out.coordinate("x", [0.0, 1.0], ["x"], attrs=EAST)
            out.static_field("lats", grid, rank.part(np.zeros(8)), attrs=NORTH)
            out.static_field("lons", grid, rank.part(45.0 * np.arange(8)), attrs=EAST)
        self.write_streams(HEAD + box(-100, 100, -10, 10))
        self.run_model(drive({"T": samples(1, (1, 5))}, shape=(1, 5), dimensions=["lat", "lon"], define=regular))
        self.assertEqual(list(self.stored("out.nc", "lon")), [-90, 0, 90])
        values = samples(1, (8,))
        self.run_model(drive({"T": values}, shape=(2, 2, 2), dimensions=["nf", "y", "x"], define=faces))
        with open_raw("out.nc") as file:
            self.assertEqual((file["T"].dimensions, file["T"].coordinates), (("time", "cell"), "lats lons"))
            self.assert_close(file["T"][:], values[:, [0, 1, 2, 6, 7]], 0)

    def test_a_place_is_on_the_regridded_grid(self):
        for destination in "r24x12", "gme4":
            _, weights = make_weights(self.directory, "nn" if destination == "gme4" else "con", "r36x18", destination)
            model = self.make_grid("regular")
            streams = [HEAD.replace("out", name) + f'regrid = "{weights}"\n{keys}'
                       for name, keys in [("all", ""), ("out", box(*BOXES[1])), ("points", STATIONS)]]
            self.write_streams(*streams)
            self.run_model(model, ranks=3)
            north, east, values = (self.stored("all.nc", name) for name in ("lat", "lon", "T"))
            if destination == "gme4":
                inside = (np.abs((east + 180) % 360 - 180) <= 50) & (north >= -5) & (north <= 25)
                self.assert_close(self.stored("out.nc", "T"), values[..., inside], 0)
            else:
                self.assert_like_cdo(BOXES[1], "all.nc")
                self.assertEqual(list(self.stored("out.nc", "lon")), list(range(-45, 46, 15)))
                east, north = np.meshgrid(east, north)
            self.assert_close(self.stored("points.nc", "T"), values.reshape(1, 2, -1)[..., nearest(north, east)], 0)
            self.assert_close(self.stored("points.nc", "lat"), north.ravel()[nearest(north, east)])

    def test_mistakes(self):
        fields = 'fields = ["T"]\n'

        def on_a_line(attrs):
            def define(out, *_):
                out.coordinate("lat", np.linspace(-1, 1, 20), ["ncol"], attrs=attrs)
                out.coordinate("lon", np.linspace(0, 6, 20), ["ncol"], attrs=attrs)
            return drive({"T": samples(2)}, define=define)
        self.assert_harmless_mistakes([
            (fields + box(0, 10, 70, 80), "line 5: .*the box holds no cell of 'lat' and 'lon'"),
            (fields + box(0, 10, 0, 100), "line 5: lat: .*degrees from -90 to 90"),
            (fields + "box = [0, 1]", "line 5: the value must be a table, such as box ="),
            (fields + box(0, 360, -90, 90) + "\nregion = { ncol = [0, 2] }", "line 6: .*which the box cuts too"),
            (fields + box(0, 10, 0, 10) + "\n" + STATIONS, "line 6: .*a box or points, and not both"),
            (fields + STATIONS.replace("Papa 2", "Papa"), "line 5: each point needs a name of its own"),
            (fields + "points = [" + "{}, " * 2001 + "]", "line 5: points are a list of 1 to 2000"),
        ], on_a_line({"units": "radians"}))
        self.assert_harmless_mistakes([(fields + STATIONS, "line 5: .*degrees or in radians")], on_a_line({}))
        self.assert_harmless_mistakes([(fields + STATIONS, "line 4: .*'T' has no latitude")], drive({"T": samples(2)}))
