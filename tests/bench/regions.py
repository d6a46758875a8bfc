#!/usr/bin/python3
"""Times the same values as records, as frames along a fixed dimension, and as puts and gets.

It writes to the working directory.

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
            if way == "put_all":
                variable.put_all(values, start=[frame, 0, 0], count=[1, ROWS, COLUMNS])
            elif way == "puts of last rank":
                if io.rank == io.size - 1:
                    variable.put(values, start=[frame, 0, 0], count=[1, ROWS, COLUMNS])
            else:
                variable.write(cells, values, start=[frame, 0, 0])


def read(io, cells, values, way):
    with io.open(PATH, read_ahead=way in ("records", "frames")) as file:
        for frame in range(FRAMES):
            if way != "puts of last rank":
                file.variables["v"].read(cells, out=values, start=[frame, 0, 0])
            elif io.rank == io.size - 1:
                got = file.variables["v"].get(start=[frame, 0, 0], count=[1, ROWS, COLUMNS])
                if frame == FRAMES - 1:
                    values[:] = got.ravel()


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def main():
    with millrace.connect() as io:
        everything = np.arange(ROWS * COLUMNS)
        own = np.array_split(everything, io.size)[io.rank]
        first = everything if io.rank == 0 else everything[:0]
        last = everything if io.rank == io.size - 1 else everything[:0]
        ways = {"records": own, "frames": own, "records of rank 0": first, "put_all": first,
                "records of last rank": last, "puts of last rank": last}
        maps = {way: io.decomposition([ROWS, COLUMNS], held) for way, held in ways.items()}
        for format in "cdf5", "netcdf4":
            times = {way: [] for way in ways}
            for _ in range(REPEATS):
                for way, held in ways.items():
                    values = (everything if way == "put_all" else held).astype("f8")
                    found = np.zeros(len(held))
                    times[way].append((seconds(write, io, maps[way], values, format, way),
                                       seconds(read, io, maps[way], found, way)))
                    np.testing.assert_array_equal(found, held)
            for way, pairs in times.items() if io.rank == io.size - 1 else ():
                writing, reading = (statistics.median(each) for each in zip(*pairs))
                print(f"{format:8}{way:21} write {writing:.3f} s, read {reading:.3f} s")
        if io.rank == 0:
            os.remove(PATH)


if __name__ == "__main__":
    main()
