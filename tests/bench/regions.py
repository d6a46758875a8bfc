#!/usr/bin/python3
"""Times the same values as records, as frames along a fixed dimension, and as puts. It writes to the working directory.

    millrace run --aggregators 2 -- mpirun -n 4 tests/bench/regions.py
"""
import os
import statistics
import time

import numpy as np

import millrace

FRAMES, ROWS, COLUMNS = 60, 360, 720
REPEATS = 7
PATH = "regions.nc"


def write(io, cells, values, format, way):
    with io.create(PATH, format) as file:
        for name, length in {"time": FRAMES if way == "frames" else None, "y": ROWS, "x": COLUMNS}.items():
            file.add_dimension(name, length)
        variable = file.add_variable("v", "f8", ["time", "y", "x"])
        for frame in range(FRAMES):
            if way == "puts":
                variable.put_all(values, start=[frame, 0, 0], count=[1, ROWS, COLUMNS])
            else:
                variable.write(cells, values, start=[frame, 0, 0])


def read(io, cells, values):
    with io.open(PATH, read_ahead=True) as file:
        for frame in range(FRAMES):
            file.variables["v"].read(cells, out=values, start=[frame, 0, 0])


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def main():
    with millrace.connect() as io:
        everything = np.arange(ROWS * COLUMNS)
        own = np.array_split(everything, io.size)[io.rank]
        first = everything if io.rank == 0 else everything[:0]
        ways = {"records": own, "frames": own, "records of rank 0": first, "puts": everything}
        maps = {way: io.decomposition([ROWS, COLUMNS], first if way == "puts" else held) for way, held in ways.items()}
        for format in "cdf5", "netcdf4":
            times = {way: [] for way in ways}
            for _ in range(REPEATS):
                for way, held in ways.items():
                    found = np.zeros(len(own))
                    times[way].append((seconds(write, io, maps[way], held.astype("f8"), format, way),
                                       seconds(read, io, maps["records"], found)))
                    np.testing.assert_array_equal(found, own)
            for way, pairs in times.items() if io.rank == 0 else ():
                writing, reading = (statistics.median(each) for each in zip(*pairs))
                print(f"{format:8}{way:18} write {writing:.3f} s, read {reading:.3f} s")
        if io.rank == 0:
            os.remove(PATH)


if __name__ == "__main__":
    main()
