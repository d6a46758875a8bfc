"""Drives netcdf4_storage_worker, which runs storage on several aggregators in processes of their own."""

import itertools
import json
import os
import pathlib
import shlex
import subprocess
import tempfile
import unittest

import netCDF4
import numpy as np

TYPES = {"byte": "i1", "char": "S1", "short": "i2", "int": "i4", "float": "f4", "double": "f8",
         "ubyte": "u1", "ushort": "u2", "uint": "u4", "int64": "i8", "uint64": "u8", "string": "O"}
TYPE_NAMES = {np.dtype(code): name for name, code in TYPES.items()}
CODES = ["", "invalid", "not_found", "exists", "bounds", "range", "unsupported", "denied", "bad_file", "storage"]


class Refused(Exception):
    def __init__(self, answer):
        super().__init__(answer["error"])
        self.code, self.cannot_shut_down = CODES[answer["code"]], answer["cannot_shut_down"]


def encode(values):
    if values.dtype == object:
        return b"".join(text.encode() + b"\0" for text in values.flat)
    return values.tobytes()


def decode(raw, kind):
    if kind == "string":
        return np.array(raw.decode().split("\0")[:-1], object)
    return np.frombuffer(raw, TYPES[kind])


class Aggregators:
    def __init__(self, count, files=64, datasets=256, scratch=32 << 20, wrapper=()):
        # Requests go by a named pipe, because MPICH's launcher gives up on a long line of standard input.
        self.directory = tempfile.TemporaryDirectory()
        pipe = os.path.join(self.directory.name, "requests")
        os.mkfifo(pipe)
        self.requests = open(os.open(pipe, os.O_RDWR), "w")
        command = [*wrapper, *shlex.split(os.environ["MPIEXEC"]), str(count),
                   "sh", "-c", 'exec "$@" <"$0"', pipe, os.environ["STORAGE_WORKER"]]
        self.process = subprocess.Popen([*command, str(files), str(datasets), str(scratch)],
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        self.values = tempfile.NamedTemporaryFile()
        self.numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def end(self, status=0):
        with self.directory, self.requests, self.values:
            print(file=self.requests, flush=True)
            self.process.communicate(timeout=60)
        assert status is None or self.process.returncode == status, self.process.returncode

    def ask(self, verb, **line):
        print(json.dumps({"do": verb, **line}), file=self.requests, flush=True)
        answers = (text for text in self.process.stdout if text.startswith("{"))  # the others are the server's log
        answer = json.loads(next(answers, ""))
        if "error" in answer:
            raise Refused(answer)
        return answer["result"]

    def create(self, path, stripe=1 << 20, **options):
        return File(self, "create", path=str(path), stripe=stripe, **options)

    def open(self, path, append=False, stripe=1 << 20):
        return File(self, "open", path=str(path), stripe=stripe, append=append)

    def status(self, field):
        """That line of each aggregator's /proc/PID/status, in KiB."""
        texts = (pathlib.Path(f"/proc/{pid}/status").read_text() for pid in self.ask("processes"))
        return np.array([int(text.split(field + ":")[1].split()[0]) for text in texts])


class File:
    def __init__(self, team, verb, **line):
        self.team, self.number = team, next(team.numbers)
        self.values = pathlib.Path(team.values.name)
        self.ask(verb, **line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ask("close")

    def ask(self, verb, **line):
        return self.team.ask(verb, file=self.number, **line)

    def dimensions(self, **lengths):
        for name, length in lengths.items():
            self.ask("dimension", name=name, length=length or 0)

    def variable(self, name, kind, dimensions, **encoding):
        self.ask("variable", name=name, type=kind, dimensions=dimensions, **encoding)

    def attribute(self, owner, name, value):
        if isinstance(value, str):
            kind, raw = "char", value.encode()
        else:
            kind, raw = TYPE_NAMES[value.dtype], encode(value)
        self.ask("attribute", owner=owner, name=name, type=kind, bytes=list(raw))

    def write(self, names, values, record=None, rounds=1, shift=0, source=True):
        """Returns the bytes that storage assembled from the source: in all, and in its largest request."""
        self.values.write_bytes(values.tobytes())
        return self.ask("write", names=names.split(), shape=values.shape, record=record, rounds=rounds,
                        shift=shift, source=source, values=str(self.values))

    def read(self, name, kind, shape, record=None, rounds=1, shift=0):
        self.values.write_bytes(b"\xa5" * np.zeros(shape, TYPES[kind]).nbytes)
        self.ask("read", names=[name], shape=shape, record=record, rounds=rounds, shift=shift,
                 values=str(self.values))
        return decode(self.values.read_bytes(), kind).reshape(shape)

    def slab(self, verb, name, count, start, stride):
        self.ask(verb, name=name, start=start or [0] * len(count), count=count,
                 stride=stride or [1] * len(count), values=str(self.values))

    def put(self, name, values, start=None, stride=None):
        self.values.write_bytes(encode(values))
        self.slab("put", name, values.shape, start, stride)

    def get(self, name, kind, count, start=None, stride=None):
        self.slab("get", name, count, start, stride)
        return decode(self.values.read_bytes(), kind).reshape(count)


class Case(unittest.TestCase):
    """Shares three aggregators, whose pools are small enough to evict, among the tests of a class."""

    aggregators = 3
    scratch = 1 << 20

    @classmethod
    def setUpClass(cls):
        cls.team = Aggregators(cls.aggregators, files=3, datasets=5, scratch=cls.scratch)
        cls.addClassCleanup(cls.team.end)

    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.path = pathlib.Path(directory.name) / "out.nc"
        self.random = np.random.default_rng(7)

    def numbers(self, shape, kind="double"):
        if kind == "string":
            return np.array([f"é{i}" * (i % 3) for i in range(int(np.prod(shape)))], object).reshape(shape)
        if kind == "char":
            return np.array(self.random.integers(97, 123, shape), "u1").view("S1")
        return np.array(self.random.uniform(1, 120, shape), TYPES[kind])


def netcdf(path, mode="r", **options):
    """The file through netCDF-C, with its values as they are stored."""
    dataset = netCDF4.Dataset(path, mode, **options)
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset
