"""Writing and reading regions of variables, beside a NumPy model of the file, and judged by netCDF-C."""
import contextlib
import os
import pathlib
import tempfile

import netCDF4
import numpy as np

import harness
import millrace

SEEDS = int(harness.SETTINGS.get("MILLRACE_TEST_SEEDS", 30))
DIRECTORY = harness.SETTINGS.get("MILLRACE_TEST_DIRECTORY")
FORMATS = "cdf1", "cdf2", "cdf5", "netcdf4", "netcdf4", "netcdf4", "netcdf4-classic"
FILL = -1


def random_region(dice, shape):
    """Along each dimension all of it, one index, or a range with a stride. Mostly the first are single."""
    single = dice.integers(len(shape) + 1) * (dice.random() < 0.6)
    rest_is_whole = dice.random() < 0.5
    slices = []
    for axis, length in enumerate(shape):
        first = int(dice.integers(length))
        if axis < single:
            slices.append(slice(first, first + 1, 1))
        elif (rest_is_whole and axis > single) or dice.random() < 0.3:
            slices.append(slice(0, length, 1))
        else:
            slices.append(slice(first, int(dice.integers(first, length)) + 1, int(dice.choice([1, 1, 2, 3]))))
    return tuple(slices)


def arguments_of(region):
    return {"start": [part.start for part in region], "stride": [part.step for part in region],
            "count": [len(range(part.start, part.stop, part.step)) for part in region]}


class Job:
    """Every rank makes one from the same seed, and so makes the same calls."""

    def __init__(self, io, path, seed):
        self.io, self.path, self.dice = io, path, np.random.default_rng(seed)
        self.format = FORMATS[seed % len(FORMATS)]
        self.lengths = {"time": 4, "frame": 5, "lev": 3, "y": int(self.dice.choice([1, 6, 90])),
                        "x": int(self.dice.choice([7, 130]))}
        self.expected = {}
        self.records = 0
        self.file = io.create(path, self.format)
        for name, length in self.lengths.items():
            self.file.add_dimension(name, None if name == "time" else length)
        for name, dimensions in {"a": "time lev y x", "b": "frame lev y x", "c": "frame y x", "d": "time x"}.items():
            self.define(name, dimensions.split())

    def define(self, name, dimensions):
        shape = [self.lengths[each] for each in dimensions]
        options = {}
        if self.format.startswith("netcdf4") and self.dice.random() < 0.7:
            options["chunks"] = [int(self.dice.integers(1 + length // 8, length + 1)) for length in shape]
        if self.format.startswith("netcdf4") and self.dice.random() < 0.5:
            options["compression"] = "deflate:1"
        dtype = self.dice.choice(["i2", "f4", "f8"])
        self.file.add_variable(name, dtype, dimensions, fill_value=FILL, **options)
        self.expected[name] = np.full(shape, FILL, dtype)

    def stored(self, name):
        return self.expected[name][:self.records] if name in "ad" else self.expected[name]

    def decompose(self, count):
        """Returns the cells of this rank, and whether any rank has each."""
        cells = int(np.prod(count))
        in_blocks = np.arange(cells) * self.io.size // cells
        ranks = in_blocks if self.dice.random() < 0.5 else self.dice.integers(-1, self.io.size, cells)
        own = np.flatnonzero(ranks == self.io.rank)
        rearranger = self.dice.choice(["box", "subset"])
        return self.io.decomposition(count, own, rearranger=rearranger), own, ranks >= 0

    def write(self, name):
        region = random_region(self.dice, self.expected[name].shape)
        place = arguments_of(region)
        values = self.dice.integers(30000, size=int(np.prod(place["count"]))).astype("f8")
        if self.dice.random() < 0.25:
            self.file.variables[name].put_all(values, **place)
        else:
            cells, own, held = self.decompose(place["count"])
            self.file.variables[name].write(cells, values[own], **place)
            cells.free()
            values[~held] = FILL
        self.expected[name][region] = values.reshape(place["count"])
        if name in "ad":
            self.records = max(self.records, range(4)[region[0]][-1] + 1)

    def read(self, name):
        """Then it reads the same region at each later index of the first dimension, as reading ahead foresees."""
        stored = self.stored(name)
        if stored.size == 0:
            return
        region = random_region(self.dice, stored.shape)
        cells, own, _ = self.decompose(arguments_of(region)["count"])
        for shift in range(len(stored) - region[0].stop + 1):
            moved = (slice(region[0].start + shift, region[0].stop + shift, region[0].step), *region[1:])
            found = self.file.variables[name].read(cells, **arguments_of(moved))
            np.testing.assert_array_equal(found, stored[moved].ravel()[own], f"{name}{moved}")
        cells.free()

    def reopen(self, mode):
        self.file.close()
        self.file = self.io.open(self.path, mode, read_ahead=mode == "r")

    def run(self):
        for _ in range(24):
            name, choice = self.dice.choice(list("abcd")), self.dice.random()
            if choice < 0.7:
                self.write(name)
            elif choice < 0.85:
                self.read(name)
            else:
                self.file.sync() if choice < 0.95 else self.reopen("a")
        self.reopen("r")
        for name in "abcdbc":
            self.read(name)
        self.file.close()
        return {name: self.stored(name) for name in self.expected}


class RandomRegions(harness.DirectoryTest):
    ranks = harness.ServerTest.ranks

    def check(self, **settings):
        directory = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory(dir=DIRECTORY)))
        if DIRECTORY:
            self.enterContext(on_nodes())
        with millrace.local_server(**settings):
            for seed in range(SEEDS * settings["aggregators"], SEEDS * (settings["aggregators"] + 1)):
                path = directory / f"{seed}.nc"
                with self.subTest(seed=seed):
                    expected = self.ranks(1 + seed % 3, lambda io: Job(io, path, seed).run())[0]
                    with netCDF4.Dataset(path) as file:
                        file.set_auto_mask(False)
                        for name, values in expected.items():
                            np.testing.assert_array_equal(file[name][...], values, name)

    def test_one_aggregator(self):
        self.check(aggregators=1)

    def test_two_aggregators_with_little_memory(self):
        self.check(aggregators=2, memory="1MiB", stripe_size="4KiB")

    def test_three_aggregators(self):
        self.check(aggregators=3, stripe_size="16KiB")


@contextlib.contextmanager
def on_nodes():
    """Gives each aggregator a mount of its own."""
    launcher = pathlib.Path(__file__).resolve().parents[1] / "clusters/mpiexec_on_nodes.sh"
    added = {name: harness.SETTINGS[name] for name in ("MILLRACE_TEST_DIRECTORY", "MILLRACE_TEST_NODE")}
    added["MILLRACE_LAUNCHER"] = str(launcher)
    os.environ.update(added)
    yield
    for name in added:
        del os.environ[name]


class Regions(harness.ServerTest):
    def create(self, io, format="cdf5", x=4):
        file = io.create(self.path, format)
        for name, length in {"time": None, "lev": 3, "x": x}.items():
            file.add_dimension(name, length)
        return file, file.add_variable("v", "f8", ["time", "lev", "x"], fill_value=FILL)

    def test_one_map_serves_every_level_and_the_rest_keeps_its_values(self):
        with millrace.connect() as io:
            file, v = self.create(io)
            row = io.decomposition([4], [3, 2, 1, 0])
            v.write(row, [1., 2, 3, 4], start=[1, 2, 0])
            v.write(row, [5., 6, 7, 8], start=[1, 0, 0])
            self.assertEqual(v.read(row, start=[1, 2, 0]).tolist(), [1, 2, 3, 4])
        self.assertEqual(self.judge()["v"][...].tolist(), [[[FILL] * 4] * 3, [[8, 7, 6, 5], [FILL] * 4, [4, 3, 2, 1]]])

    def test_a_wrong_region_is_refused_and_harms_nothing(self):
        with millrace.connect() as io:
            file, v = self.create(io)
            row = io.decomposition([4], [0, 1, 2, 3])
            for place, code, saying in [({"start": [0, 3, 0]}, "BOUNDS", "pass the end of dimension 'lev'"),
                                        ({"start": [0, 0]}, "INVALID", "has 3 dimensions"),
                                        ({"count": [1, 2, 4]}, "INVALID", "1x2x4, but the decomposition is 4"),
                                        ({"start": [0, 0, 0], "record": 0}, "INVALID", "a record or a region")]:
                with self.refused(code, saying):
                    v.write(row, np.zeros(4), **place)
            v.write(row, np.ones(4), start=[0, 0, 0])
            with self.refused("BOUNDS", "pass the end of dimension 'time'"):
                v.read(row, start=[1, 0, 0])
        self.assertEqual(self.judge()["v"][0, 0].tolist(), [1] * 4)

    def test_large_puts_and_gets_with_more_runs_than_one_pass_takes(self):
        values = np.arange(2 * 3 * 50000.).reshape(2, 3, 50000)
        place = {"start": [1, 0, 1], "count": values.shape, "stride": [1, 1, 2]}
        expected = np.full((3, 3, 100000), FILL)
        expected[1:, :, 1::2] = values

        def model(io):
            file, v = self.create(io, format, 100000)
            v.put_all(values, **place) if io.size > 1 else v.put(values, **place)
            np.testing.assert_array_equal(v.get(**place), values)

        for format, size in ("cdf5", 1), ("netcdf4", 2):
            self.ranks(size, model)
            with netCDF4.Dataset(self.path) as file:
                np.testing.assert_array_equal(file["v"][...].filled(FILL), expected)

    def test_frames_along_a_fixed_dimension_are_read_ahead(self):
        with netCDF4.Dataset(self.path, "w", format="NETCDF3_64BIT_DATA") as file:
            file.createDimension("month", 200)
            file.createDimension("x", 10)
            file.createVariable("v", "f4", ["month", "x"])[:] = np.arange(2000).reshape(200, 10)
        with millrace.connect() as io, io.open(self.path, read_ahead=True) as file:
            row = io.decomposition([10], np.arange(10))
            for month in range(3):
                file.variables["v"].read(row, start=[month, 0])
            file.variables["v"].get([0, 0], [1, 1])  # it follows the reads that were made ahead
            os.truncate(self.path, 200)
            self.assertEqual(file.variables["v"].read(row, start=[100, 0]).tolist(), list(range(1000, 1010)))
