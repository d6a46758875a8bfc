"""The workloads, as files for the drivers, and netCDF-C's verdict on what a driver wrote."""
import dataclasses
import functools
import math
import pathlib

import netCDF4
import numpy as np

SHAPE = (25, 200, 200)
RANKS = 4


@dataclasses.dataclass
class Map:
    shape: tuple
    indices: list  # an array for each rank
    whole: bool = False


@dataclasses.dataclass
class Field:
    name: str
    map: int = 0
    width: int = 8
    records: bool = True
    attributes: int = 0


@functools.cache
def smooth_parts():
    z, y, x = np.meshgrid(*(np.arange(length) / length for length in SHAPE), indexing="ij", sparse=True)
    return z, y, x, np.random.default_rng(1).uniform(-0.05, 0.05, math.prod(SHAPE))


@dataclasses.dataclass
class Workload:
    maps: list
    fields: list
    frames: int = 10
    smooth: bool = False

    @property
    def ranks(self):
        return len(self.maps[0].indices)

    def writes(self):
        return [(number, field, record) for record in range(self.frames)
                for number, field in enumerate(self.fields) if field.records or record == 0]

    @property
    def bytes(self):
        return sum(math.prod(self.maps[field.map].shape) * field.width for _, field, _ in self.writes())

    def values(self, number, record):
        """Counting numbers; or a temperature of 190 to 310 with a tenth of a degree of noise."""
        field = self.fields[number]
        shift = 1009 * number + 7919 * record
        if not self.smooth:
            return ((np.arange(math.prod(self.maps[field.map].shape)) + shift) % 2**20).astype(f"f{field.width}")
        z, y, x, noise = smooth_parts()
        phase, turn = 0.37 * number + 0.02 * record, 2 * np.pi
        waves = 30 * np.sin(turn * (y / 2 + phase)) + 9 * np.sin(turn * (2 * x + phase)) * np.sin(turn * (3 * y + z))
        return (270 - 40 * z + waves).ravel() + np.roll(noise, shift)

    def save(self, directory):
        directory.mkdir()
        lines = [(len(self.maps), len(self.fields), self.frames)]
        lines += [(int(each.whole), len(each.shape), *each.shape) for each in self.maps]
        lines += [(each.name, each.map, each.width, int(each.records), each.attributes) for each in self.fields]
        (directory / "workload").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
        for number, each in enumerate(self.maps):
            for rank, indices in enumerate(each.indices):
                indices.astype(np.int64).tofile(directory / f"map{number}.{rank}")
        for number, field, record in self.writes():
            values = self.values(number, record)
            for rank, indices in enumerate(self.maps[field.map].indices):
                with open(directory / f"values.{rank}", "ab") as file:
                    file.write(values[indices].tobytes() + bytes(-indices.size * field.width % 8))

    def check(self, path):
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            for number, field, record in self.writes():
                stored = file[field.name][record if field.records else ...]
                if not np.array_equal(stored.ravel(), self.values(number, record)):
                    raise RuntimeError(f"{path} has wrong values in {field.name}, record {record}")


def standard(pattern, smooth=False):
    cells = np.arange(math.prod(SHAPE))
    indices = {
        "block": np.split(cells, RANKS),
        "tile": [tile.ravel() for band in np.split(cells.reshape(SHAPE), 2, 1) for tile in np.split(band, 2, 2)],
        "roundrobin": [cells[rank::RANKS] for rank in range(RANKS)],
    }[pattern]
    return Workload([Map(SHAPE, indices)], [Field(f"var{number:04}") for number in range(8)], smooth=smooth)


def e3sm(maps_path: pathlib.Path, template: pathlib.Path):
    """Five records of the template's variables, each by the last of E3SM-IO's maps that has its shape."""
    maps = {}
    with netCDF4.Dataset(maps_path) as file:
        for number in range(1, len(file.dimensions["num_decomp"]) + 1):
            shape = tuple(int(length) for length in np.atleast_1d(file.getncattr(f"D{number}.dims")))
            ends = np.cumsum(file[f"D{number}.raw_nreqs"][:])
            maps[shape] = Map(shape, np.split(np.array(file[f"D{number}.raw_offsets"][:]) - 1, ends[:-1]))
    fields = []
    with netCDF4.Dataset(template) as file:
        for name, variable in file.variables.items():
            records = variable.dimensions[:1] == ("time",)
            shape = variable.shape[records:]
            if shape not in maps:
                shape = (math.prod(shape),)
                maps.setdefault(shape, Map(shape, [np.arange(shape[0])] * len(ends), whole=True))
            fields.append(Field(name, list(maps).index(shape), max(4, variable.dtype.itemsize), records,
                                len(variable.ncattrs())))
    return Workload(list(maps.values()), fields, frames=5)
