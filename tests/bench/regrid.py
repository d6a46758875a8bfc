#!/usr/bin/python3
"""Times `millrace copy --regrid` beside ncremap and CDO, and measures the aggregators' memory."""
import argparse
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import netCDF4
import numpy as np
from peers import warm_memory

TESTS = pathlib.Path(__file__).resolve().parents[1]
MILLRACE = TESTS.parent / "build/bin/millrace"


def run(*command):
    began = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.monotonic() - began


def make_weights(directory, source, destination):
    """Conservative weights by CDO, and the same under ESMF's names for ncremap."""
    sys.path.append(str(TESTS / "streams"))
    import weight_files
    template, weights = weight_files.make_weights(directory, "con", source, destination)
    return template, weights, weight_files.as_esmf(weights, directory / f"esmf-{source}.nc", shuffled=False)


def make_input(template, path, variables, levels, records):
    run("nccopy", "-k", "cdf5", template, path)
    with netCDF4.Dataset(path, "a") as file:
        like = file["const"]
        file.createDimension("time", None)
        file.createDimension("lev", levels)
        file.createVariable("time", "f8", ["time"]).units = "days since 2000-01-01"
        file.createVariable("lev", "f8", ["lev"]).axis = "Z"
        fields = [file.createVariable(f"v{number}", "f4", ["time", "lev", *like.dimensions])
                  for number in range(variables)]
        for field in fields:
            field.setncatts({key: like.getncattr(key) for key in like.ncattrs()})
        values = np.random.default_rng(0).normal(280, 10, (levels, *like.shape)).astype("f4")
        file["lev"][:], file["time"][:] = np.arange(levels), np.arange(records)
        for record in range(records):
            for field in fields:
                field[record] = values


def compare_speed(directory, trials):
    template, scrip, esmf = make_weights(directory, "gme64", "r360x180")
    source, output = directory / "in.nc", directory / "out.nc"
    contenders = {
        "millrace": [MILLRACE, "copy", "--regrid", esmf, source, output],
        "millrace on 2 aggregators": [MILLRACE, "copy", "--aggregators", 2, "--regrid", esmf, source, output],
        "ncremap": ["ncremap", "--thr_nbr=2", "--rnr_thr=0", "-m", esmf, source, output],
        "cdo": ["cdo", "-P", 1, f"remap,r360x180,{scrip}", source, output],
        "cdo -P 2": ["cdo", "-P", 2, f"remap,r360x180,{scrip}", source, output],
    }
    for variables, levels, records in (8, 72, 20), (400, 1, 29), (8, 72, 1):
        make_input(template, source, variables, levels, records)
        times = {name: [] for name in contenders}
        for _ in range(trials):
            for name, command in contenders.items():
                output.unlink(missing_ok=True)
                times[name].append(run(*command))
        medians = {name: statistics.median(each) for name, each in times.items()}
        best = min(seconds for name, seconds in medians.items() if not name.startswith("millrace"))
        print(f"{variables} variables x {levels} levels x {records} records, {source.stat().st_size / 1e6:.0f} MB:",
              ", ".join(f"{name} {seconds:.2f} s" for name, seconds in medians.items()),
              f"-> {best / medians['millrace']:.1f} x", flush=True)


def measure_memory(directory):
    template, weights, _ = make_weights(directory, "gme256", "r1440x720")
    source = directory / "in.nc"
    make_input(template, source, 2, 16, 1)
    script = f"{MILLRACE} copy --regrid {weights} {source} {directory}/out.nc >&2 && {MILLRACE} status --json"
    for aggregators in 1, 2, 4, 8:
        command = [MILLRACE, "run", "--summary=false", "--memory=1GiB", f"--aggregators={aggregators}", "--",
                   "sh", "-c", script]
        status = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        peak = max(each["peak_rss_bytes"] for each in status["aggregators"])
        print(f"{aggregators} aggregators: the largest peaks at {peak / 2**20:.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "memory"])
    parser.add_argument("--directory", default="/dev/shm", help="where the files go; they take 5 GB")
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        if arguments.part == "speed":
            with warm_memory.reserve(8 << 30):
                compare_speed(pathlib.Path(directory), arguments.trials)
        else:
            measure_memory(pathlib.Path(directory))


if __name__ == "__main__":
    main()
