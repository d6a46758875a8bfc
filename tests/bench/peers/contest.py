"""Runs the same workloads through Millrace and its peers, interleaved, and prints the medians."""
import argparse
import dataclasses
import pathlib
import shutil
import statistics
import tempfile

import chart
import workloads
from entrants import Libraries

ROOT = pathlib.Path(__file__).parents[3]
FINALISTS = 2


@dataclasses.dataclass
class Contest:
    title: str
    workload: workloads.Workload
    libraries: dict  # the entrants of each, by label
    settings: tuple = ()


def contests(have, arguments):
    def usual():
        return {"Millrace": have.millrace(), "Millrace, TCP": have.millrace("--transport", "tcp"),
                "Millrace, subset": have.millrace("--rearranger", "subset"), "ParallelIO": have.parallelio()}

    relinked = {"Millrace, ParallelIO's API": have.relinked()}
    floors = {"ADIOS2 BP5 (not netCDF)": have.adios2(), "pwrite": have.raw("pwrite"), "memcpy": have.raw("memcpy")}
    netcdf4 = {"Millrace, netCDF-4": have.millrace(settings=("format=netcdf4",)), "netCDF-C, netCDF-4": have.netcdf()}
    yield Contest("block", workloads.standard("block"), usual() | floors)
    yield Contest("tile", workloads.standard("tile"), usual() | relinked | netcdf4 | {"pwrite": floors["pwrite"]})
    yield Contest("round-robin", workloads.standard("roundrobin"), usual())
    yield Contest("computing", workloads.standard("tile"),
                  {"Millrace": have.millrace(), **relinked, "ParallelIO": have.parallelio(),
                   "ADIOS2 BP5 (not netCDF)": have.adios2()}, ("compute=150",))
    yield Contest("deflate", workloads.standard("tile", smooth=True),
                  {"Millrace": have.millrace(settings=("format=netcdf4", "deflate=1")),
                   "netCDF-C": have.netcdf("deflate=1")})
    if arguments.e3sm:
        yield Contest("E3SM", workloads.e3sm(*arguments.e3sm),
                      {label: each for label, each in usual().items() if "TCP" not in label})


def finalists(contest, entrants, scratch):
    """The settings that block least in one trial of three records."""
    if len(entrants) == 1:
        return entrants
    trial = dataclasses.replace(contest.workload, frames=3)
    if not (scratch / "trial").exists():
        trial.save(scratch / "trial")
    blocked = {}
    for entrant in entrants:
        try:
            blocked[entrant] = entrant.run(trial, scratch / "trial", scratch / "out/file.nc", contest.settings, 8)[1]
        except RuntimeError:
            print(f"  too slow, or failed: {entrant.driver.name} {entrant}", flush=True)
    return sorted(blocked, key=blocked.get)[:FINALISTS]


def hold(contest, repeats, scratch):
    """Prints the best finalist of each library, and returns their rates."""
    print(f"{contest.title}: {contest.workload.bytes / 1e6:.0f} MB", flush=True)
    field = {label: finalists(contest, entrants, scratch) for label, entrants in contest.libraries.items()}
    shutil.rmtree(scratch / "trial", ignore_errors=True)
    contest.workload.save(scratch / "input")
    output = scratch / "out/file.nc"
    times, sizes = {}, {}
    for repeat in range(repeats):
        for entrant in (entrant for entrants in field.values() for entrant in entrants):
            times.setdefault(entrant, []).append(
                entrant.run(contest.workload, scratch / "input", output, contest.settings))
            if repeat == 0 and entrant.netcdf:
                contest.workload.check(output)
                sizes[entrant] = f"{output.stat().st_size / 1e6:.1f} MB"
    rates = {}
    for label, entrants in field.items():
        blocked = {entrant: statistics.median(each for _, each in times[entrant]) for entrant in entrants}
        best = min(blocked, key=blocked.get)
        all_rates = sorted(contest.workload.bytes / 1e6 / seconds for seconds, _ in times[best])
        rates[label] = statistics.median(all_rates)
        print(f"  {label:27} {rates[label]:6.0f} MB/s ({all_rates[0]:.0f} to {all_rates[-1]:.0f}),"
              f" blocked {blocked[best]:.3f} s  {sizes.get(best, '')}  [{best}]", flush=True)
    return rates


def main():
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    path = pathlib.Path
    parser.add_argument("only", nargs="*", help="of block, tile, round-robin, computing, deflate and E3SM (all)")
    parser.add_argument("--directory", type=path, default="/dev/shm", help="where to write (%(default)s)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--build", type=path, default=ROOT / "build", help="Millrace's build tree")
    parser.add_argument("--peers", type=path, default=ROOT / "build/peers", help="where micromamba puts the peers")
    parser.add_argument("--e3sm", type=path, nargs=2, metavar=("MAPS", "TEMPLATE"),
                        help="E3SM-IO's map_f_case_16p.nc, and a netCDF file with its history's header")
    parser.add_argument("--chart", type=path, help="draw the rates into this SVG file")
    arguments = parser.parse_args()
    results = {}
    for contest in contests(Libraries(arguments.build.resolve(), arguments.peers.resolve()), arguments):
        if contest.title in arguments.only or not arguments.only:
            with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
                results[contest.title] = hold(contest, arguments.repeats, path(scratch))
    if arguments.chart:
        arguments.chart.write_text(chart.draw({
            title: {label: rate for label, rate in rates.items() if label != "memcpy"}
            for title, rates in results.items() if title != "computing"}))


if __name__ == "__main__":
    main()
