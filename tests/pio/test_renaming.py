"""Renaming dimensions and variables in files that hold values, judged by netCDF-C and h5py."""
import os
import random

import h5py
import numpy as np
from harness import open_raw
from pio_harness import NETCDF4, PNETCDF, WRITE, ScriptTest

ENAMEINUSE, EINVAL, EPERM, ENOTNC4 = -42, -36, -37, -111
NAMES = ["time", "x", "y", "a", "b", "c", "a_much_longer_name"]
SEEDS = int(os.environ.get("MILLRACE_TEST_SEEDS", 24))


class Expected:
    """A file, and the calls that change it. Dimensions and variables draw on the same few names."""

    def __init__(self, path):
        self.path = path
        self.dimensions = [["time", 2], ["x", 3], ["y", 4]]
        self.variables = [["time", [0], [1, 2]], ["a", [1], [3, 4, 5]], ["x", [1], [6, 7, 8]], ["b", [0], [9, 10]],
                          ["y", [2, 1], None]]

    def create(self, iotype):
        yield from (f"create {self.path.name} {iotype} 0", "dim time 0", "dim x 3", "dim y 4")
        for name, dimensions, _ in self.variables:
            yield f"var {name} {' '.join(map(str, dimensions))}"
        for number, (_, _, values) in enumerate(self.variables):
            if values:
                yield f"put {number} 0 {' '.join(map(str, values))}"
        yield "close"

    def create_with_netcdf(self, data_model):
        self.variables[-1][2] = np.arange(12).reshape(4, 3).tolist()
        with open_raw(self.path, "w", format=data_model) as file:
            for name, length in self.dimensions:
                file.createDimension(name, None if name == "time" else length)
            for name, dimensions, values in self.variables:
                file.createVariable(name, "f8", [self.dimensions[d][0] for d in dimensions])[:] = values

    def change(self, chance):
        yield from (f"open {self.path.name} {WRITE}", "redef")
        for _ in range(chance.randrange(1, 9)):
            call, items = chance.choice([("rename_dim", self.dimensions), ("rename_var", self.variables)])
            number, name = chance.randrange(len(items)), chance.choice(NAMES)
            if name in [item[0] for item in items]:
                yield f"fails {ENAMEINUSE} {call} {number} {name}"
            elif call == "rename_var" and chance.random() < 0.2:
                items.append([name, [1], [11, 12, 13]])
                yield from (f"var {name} 1", f"put {len(items) - 1} 0 11 12 13")
            else:
                items[number][0] = name
                yield f"{call} {number} {name}"
            if chance.random() < 0.3:
                yield "sync"
        self.variables[1][2][0] += 100
        yield from (f"put 1 0 {self.variables[1][2][0]}", "close")


class Renaming(ScriptTest):
    def check(self, expected):
        with open_raw(expected.path, "a") as file:
            self.assertEqual([[name, len(each)] for name, each in file.dimensions.items()], expected.dimensions)
            self.assertEqual(list(file.variables), [name for name, _, _ in expected.variables])
            for name, dimensions, values in expected.variables:
                self.assertEqual(list(file[name].dimensions), [expected.dimensions[d][0] for d in dimensions])
                self.assertEqual(file[name].ncattrs(), [])
                if values:
                    self.assertEqual(file[name][:].tolist(), values)
        if h5py.is_hdf5(expected.path):
            self.check_scales(expected)

    def check_scales(self, expected):
        with h5py.File(expected.path) as file:
            scales = {name: dataset for name, dataset in file.items() if h5py.h5ds.is_scale(dataset.id)}
            self.assertEqual(set(scales), {name for name, _ in expected.dimensions})
            uses = {(name, axis, dimension[0].name) for name, dataset in file.items() if name not in scales
                    for axis, dimension in enumerate(dataset.dims)}
            listed = {(file[user].name[1:], axis, scale.name) for scale in scales.values()
                      for user, axis in scale.attrs.get("REFERENCE_LIST", [])}
            self.assertEqual(listed, uses)

    def test_random_renaming_in_our_files_and_in_netcdfs(self):
        lines, files = ["init 0"], []
        for seed in range(SEEDS):
            chance = random.Random(seed)
            for maker in PNETCDF, NETCDF4, "NETCDF3_CLASSIC", "NETCDF4":
                expected = Expected(self.directory / f"{seed}-{maker}.nc")
                if isinstance(maker, str):
                    expected.create_with_netcdf(maker)
                else:
                    lines += expected.create(maker)
                for _ in range(2):
                    lines += expected.change(chance)
                files.append(expected)
        self.run_script(*lines)
        for expected in files:
            with self.subTest(expected.path.name):
                self.check(expected)

    def test_a_refused_name_changes_nothing(self):
        expected = Expected(self.directory / "out.nc")
        self.run_script("init 0", *expected.create(PNETCDF), "open out.nc 0", f"fails {EPERM} rename_var 0 z", "close",
                        f"open out.nc {WRITE}", f"fails {EINVAL} rename_var 0 -z", "fails -46 rename_dim 3 z", "close")
        self.check(expected)

    def test_what_only_hdf5_knows_of_is_not_damaged(self):
        for name in "soft", "scales", "type":
            with h5py.File(self.directory / f"{name}.h5", "w") as file:
                file["a"] = [1.0, 2.0]
                if name == "soft":
                    file["link"] = h5py.SoftLink("/a")
                elif name == "type":
                    file["z"] = np.dtype([("x", "i4")])
                for scale in ("x", "x2") * (name == "scales"):
                    file[scale] = [3.0, 4.0]
                    file[scale].make_scale()
                    file["a"].dims[0].attach_scale(file[scale])
        before = {path: path.read_bytes() for path in self.directory.iterdir()}
        refusals = {"soft": ENOTNC4, "scales": ENOTNC4, "type": ENAMEINUSE}
        self.run_script("init 0", *(line for name, status in refusals.items() for line in (
            f"open {name}.h5 {WRITE}", f"fails {status} rename_var 0 z", f"fails {status} rename_dim 0 z", "close")))
        self.assertEqual({path: path.read_bytes() for path in self.directory.iterdir()}, before)
