"""The workloads, as files for the drivers, and netCDF-C's verdict on what a driver wrote."""
import contextlib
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
    indices: list  # an array for each rank, with -1 for a skipped slot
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
            cells = np.arange(math.prod(self.maps[field.map].shape), dtype=np.int32)
            return ((cells + shift) & 0xfffff).astype(f"f{field.width}")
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
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open(directory / f"values.{rank}", "wb")) for rank in range(self.ranks)]
            for number, field, record in self.writes():
                values = self.values(number, record)
                for file, indices in zip(files, self.maps[field.map].indices):
                    file.write(values[indices].tobytes() + bytes(-indices.size * field.width % 8))

    def check(self, path, records):
        """The file must hold the range `records` of the workload's, and no others."""
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            if len(file.dimensions["time"]) != len(records):
                raise RuntimeError(f"{path} has {len(file.dimensions['time'])} records, not {len(records)}")
            for number, field, record in (write for write in self.writes() if write[2] in records):
                stored = file[field.name][records.index(record) if field.records else ...]
                if not np.array_equal(stored.ravel(), self.values(number, record)):
                    raise RuntimeError(f"{path} has wrong values in {field.name}, record {record}")


def standard(pattern, frames=10, smooth=False):
    cells = np.arange(math.prod(SHAPE))
    indices = {
        "block": np.split(cells, RANKS),
        "tile": [tile.ravel() for band in np.split(cells.reshape(SHAPE), 2, 1) for tile in np.split(band, 2, 2)],
        "roundrobin": [cells[rank::RANKS] for rank in range(RANKS)],
    }[pattern]
    return Workload([Map(SHAPE, indices)], [Field(f"var{number:04}") for number in range(8)], frames, smooth)


def blocks(ranks):
    """The standard workload, in blocks for any number of ranks that divides its cells."""
    return dataclasses.replace(standard("block"), maps=[Map(SHAPE, np.split(np.arange(math.prod(SHAPE)), ranks))])


def periodic_history():
    """Five outputs of 40 MB: 100 surface fields and 10 with levels. Each rank holds one block of the columns."""
    columns, levels = 20_000, 40
    cells = np.arange(levels * columns).reshape(levels, columns)
    maps = [Map((columns,), np.split(cells[0], RANKS)),
            Map(cells.shape, [block.ravel() for block in np.split(cells, RANKS, 1)])]
    return Workload(maps, [Field(f"var{number:04}", int(number < 10), width=4) for number in range(110)], frames=5)


def scattered_columns(columns, groups, slots, seed):
    """Deals runs of one or two columns at random into groups of `slots`, whose spare slots are skipped."""
    random = np.random.default_rng(seed)
    ends = np.cumsum(random.choice([1, 2], columns, p=[0.85, 0.15]))
    runs = np.split(np.arange(columns), ends[ends < columns])
    dealt = [[] for _ in range(groups)]
    for number in random.permutation(len(runs)):
        min(dealt, key=len).extend(runs[number])
    return np.array([sorted(group) + [-1] * (slots - len(group)) for group in dealt])


def many_variables(seed=1):
    """An atmosphere model's history on an unstructured grid: a clock, 323 surface fields and 63 with levels.

    Each rank holds four groups of columns, and keeps all levels of a group together.
    """
    ranks, columns, levels = 16, 866, 72
    surface = scattered_columns(columns, 4 * ranks, 16, seed)[:, np.newaxis, :]
    volume = np.where(surface < 0, -1, surface + columns * np.arange(levels)[:, np.newaxis])
    maps = [Map((columns,), list(surface.reshape(ranks, -1))), Map((levels, columns), list(volume.reshape(ranks, -1))),
            Map((1,), [np.arange(1)] * ranks, whole=True)]
    with_levels = set(np.random.default_rng(seed).choice(386, 63, replace=False))
    fields = [Field(f"var{number:04}", int(number in with_levels), width=4, attributes=2) for number in range(386)]
    return Workload(maps, [Field("clock", map=2), *fields], frames=5)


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
