"""A model that takes a file through its whole life on storage_worker's aggregators, and knows what was confirmed."""
import copy
import dataclasses

import h5py
import numpy as np

from storage_worker import netcdf

WIDTH = 40
FILL = 9.969209968386869e36


@dataclasses.dataclass
class Contents:
    variables: dict = dataclasses.field(default_factory=dict)
    attributes: dict = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, path):
        """As netCDF-C reads it."""
        with netcdf(path) as file:
            return cls({name: np.array(variable[...]) for name, variable in file.variables.items()},
                       {name: file.getncattr(name) for name in file.ncattrs()})

    def outline(self):
        return {name: values.shape for name, values in self.variables.items()}, self.attributes


@dataclasses.dataclass
class Confirmation:
    """A sync or a close. The marks are what `mark` returned before and after it."""
    contents: Contents
    begun: int
    ended: float = float("inf")


class ScriptedModel:
    def __init__(self, team, directory, kind, mark=lambda: 0):
        self.team, self.path, self.kind, self.mark = team, directory / "out.nc", kind, mark
        self.format = "cdf5" if kind == "cdf5" else "netcdf4"
        self.random = np.random.default_rng(3)
        self.contents, self.confirmations = Contents(), []
        self.file, self.records, self.with_records = None, 0, set()

    def run(self):
        if self.kind in ("cdf5", "netcdf4", "deflate"):
            self.create()
            self.append()
            self.replace()
        elif self.kind == "reopened":
            self.reopen_often()
        else:
            self.adopt_foreign_file()
            self.append()

    def create(self):
        self.start(self.team.create(self.path, stripe=128, format=self.format))
        self.variable("unwritten", ["time", "x"])
        self.variable("fixed", ["x"])
        self.write("fixed")
        self.add_records(0, 1)
        self.confirm("sync")
        self.add_records(2)
        self.evict()
        self.add_records(3)
        self.write("a", 0)
        self.attribute("step", "3")
        self.confirm("sync")
        self.attribute("history", "h" * 6000)
        self.variable("late", ["time", "x"])
        self.add_records(4)
        self.confirm("sync")
        self.change_what_is_stored()
        self.evict()
        self.add_records(5)
        self.confirm("close")

    def change_what_is_stored(self):
        """In netCDF-4, each of these has HDF5 free confirmed space and use it again."""
        self.attribute("history", "again")
        if self.format == "netcdf4":
            self.variable("in_freed_space", ["x"])
            self.write("in_freed_space")
            self.text(0, "changed")
        values = self.numbers((1, WIDTH // 2))
        self.file.put("b", values, [1, 0], [1, 2])
        self.contents.variables["b"][1, ::2] = values

    def append(self):
        self.file = self.team.open(self.path, append=True, stripe=128)
        self.add_records(63)
        self.confirm("sync")
        self.add_records(64, 65)  # a node of the chunk index splits at 64
        self.confirm("sync")
        self.variable("later", ["time", "x"])
        self.change_what_is_stored() if self.kind in ("paged", "latest", "checksums") else self.write("later", 0)
        self.add_records(66)
        self.confirm("sync")
        self.add_records(67)
        self.confirm("close")

    def reopen_often(self):
        """Each opening uses the space that the one before it left free."""
        self.start(self.team.create(self.path, stripe=128))
        self.confirm("close")
        for record in range(5):
            self.file = self.team.open(self.path, append=True, stripe=128)
            self.attribute("history", "h" * 3000 * (record % 3 + 1))
            self.add_records(record)
            if record == 2:
                self.evict()
            if record == 3:
                self.confirm("sync")
            self.write("b", 0)
            self.confirm("close")

    def replace(self):
        self.start(self.team.create(self.path, stripe=128, format=self.format, publish=True))
        for record, how in enumerate(("sync", "sync", "close")):
            self.add_records(record)
            self.confirm(how)

    def adopt_foreign_file(self):
        options = {"paged": {"fs_strategy": "page", "fs_persist": True}, "latest": {"libver": "latest"},
                   "checksums": {"userblock_size": 512}}[self.kind]
        with h5py.File(self.path, "w", track_order=True, **options):
            pass
        with netcdf(self.path, "a") as file:
            file.history = "h" * 6000
            file.createDimension("time", None)
            file.createDimension("x", WIDTH)
            file.createVariable("a", "f8", ["time", "x"], chunksizes=[32, WIDTH])[:3] = self.numbers((3, WIDTH))
            file.createVariable("b", "f8", ["time", "x"], chunksizes=[32, WIDTH], zlib=True,
                                fletcher32=True)[:3] = self.numbers((3, WIDTH))
            file.createVariable("label", str, ["time"])[:3] = np.array(["x", "y", "z"], object)
        self.contents, self.records, self.with_records = Contents.of(self.path), 3, {"a", "b", "label"}
        self.confirmations.append(Confirmation(copy.deepcopy(self.contents), 0, 0))

    def start(self, file):
        self.file, self.contents, self.records, self.with_records = file, Contents(), 0, set()
        file.dimensions(time=None, x=WIDTH)
        self.attribute("step", "0")
        self.variable("a", ["time", "x"], chunks=[1, WIDTH])
        self.variable("b", ["time", "x"], chunks=[32, WIDTH])
        if self.format == "netcdf4":
            file.variable("label", "string", ["time"])
            self.contents.variables["label"] = np.full(0, "", object)
            self.with_records.add("label")

    def numbers(self, shape):
        return self.random.uniform(1, 2, shape).round(self.random.integers(1, 9))

    def variable(self, name, dimensions, chunks=None):
        encoding = {} if self.kind == "cdf5" or chunks is None else {"chunks": chunks}
        if self.kind in ("deflate", "reopened") and len(dimensions) > 1:
            encoding["compression"] = "deflate"
        self.file.variable(name, "double", dimensions, **encoding)
        self.contents.variables[name] = np.full([self.records if d == "time" else WIDTH for d in dimensions], FILL)
        if "time" in dimensions:
            self.with_records.add(name)

    def attribute(self, name, text):
        self.file.attribute("", name, text)
        self.contents.attributes[name] = text

    def lengthen(self, records):
        self.records = max(self.records, records)
        for name in self.with_records:
            values = self.contents.variables[name]
            fill = "" if name == "label" else FILL
            more = np.full((self.records - len(values), *values.shape[1:]), fill, values.dtype)
            self.contents.variables[name] = np.concatenate([values, more])

    def write(self, name, record=None):
        values = self.numbers(WIDTH)
        self.file.write(name, values, record, shift=record or 0)
        self.lengthen(0 if record is None else record + 1)
        self.contents.variables[name][record] = values

    def text(self, record, text):
        self.file.put("label", np.array([text], object), [record])
        self.contents.variables["label"][record] = text

    def add_records(self, *records):
        for record in records:
            self.write("a", record)
            self.write("b", record)
            if self.format == "netcdf4" and record % 2 == 0:
                self.text(record, f"record {record}")

    def evict(self):
        """The pool holds one file."""
        self.team.create(self.path.parent.with_name("other.nc"), format="cdf5").ask("close")

    def confirm(self, how):
        self.confirmations.append(Confirmation(copy.deepcopy(self.contents), self.mark()))
        self.file.ask(how)
        self.confirmations[-1].ended = self.mark()
