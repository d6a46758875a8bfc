"""Runs the same workloads through Millrace and its peers, and prints the medians and their ratios as Markdown.

Each contender writes its file and reads it back, once untimed and then timed, in the same processes.
"""
import argparse
import functools
import pathlib
import re
import sys
import tempfile

import chart
import report
import rows
import trial
import warm_memory
from entrants import Libraries

ROOT = pathlib.Path(__file__).parents[3]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    path = pathlib.Path
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(rows.BY_NAME)} and E3SM (all)")
    parser.add_argument("--contenders", type=re.compile, default="", metavar="REGEX",
                        help="run only those whose label has a match")
    parser.add_argument("--orders", nargs="*", choices=rows.ORDERS,
                        help="read in these orders, or not at all (all for small variables, else as-written)")
    parser.add_argument("--records", type=positive, help="in place of each workload's own; budgets stay the same")
    parser.add_argument("--repeats", type=positive, default=3, help="timed rounds in each launch (%(default)s)")
    parser.add_argument("--launches", type=positive, default=1,
                        help="of each contender, taken in turn, to even out a machine that drifts (%(default)s)")
    parser.add_argument("--retry-settings", action="store_true",
                        help="try all of the peers' settings again, not those in PEERS/best_settings.json")
    parser.add_argument("--directory", type=path, default="/dev/shm", help="where to write (%(default)s)")
    parser.add_argument("--build", type=path, default=ROOT / "build", help="Millrace's build tree")
    parser.add_argument("--peers", type=path, default=ROOT / "build/peers", help="where micromamba puts the peers")
    parser.add_argument("--e3sm", type=path, nargs=2, metavar=("MAPS", "TEMPLATE"),
                        help="E3SM-IO's map_f_case_16p.nc, and a netCDF file with its history's header")
    parser.add_argument("--chart", type=path, help="draw the rates into this SVG file")
    arguments = parser.parse_args()
    makers = dict(rows.BY_NAME)
    if arguments.e3sm:
        makers["E3SM"] = functools.partial(rows.e3sm, maps=arguments.e3sm[0], template=arguments.e3sm[1])
    for name in arguments.rows:
        if name not in makers:
            parser.error("the row E3SM needs --e3sm" if name == "E3SM" else f"there is no row {name}")
    arguments.rows = {name: makers[name] for name in arguments.rows or makers}
    return arguments


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def adjusted(row, arguments):
    row.contenders = {label: each for label, each in row.contenders.items() if arguments.contenders.search(label)}
    row.workload.frames = arguments.records or row.workload.frames
    if arguments.orders is not None:
        row.orders = tuple(arguments.orders)
    return row


def measure(row, field, arguments, scratch):
    """Runs each contender's entrants in `field`. netCDF-C checks each entrant's file once."""
    row.workload.save(scratch / "input")
    output = scratch / "out/file.nc"
    results = {label: report.Result() for label in field}
    for launch in range(arguments.launches):
        for label, entrant in ((label, entrant) for label, entrants in field.items() for entrant in entrants):
            print(f"  {label} [{entrant}]", file=sys.stderr)
            settings = {"untimed": 1, "timed": arguments.repeats, "compute": row.compute_ms,
                        "orders": ",".join(row.orders if entrant.netcdf else ())}
            results[label].add(entrant, entrant.run(row.workload, scratch / "input", output, settings))
            if launch == 0 and entrant.netcdf:
                row.workload.check(output)
                results[label].add(entrant, {"size": [output.stat().st_size]})
    return results


def run_row(name, row, arguments, scratch):
    known = trial.BestSettings(arguments.peers / "best_settings.json")
    key = row.settings_of or name
    field, tried = {}, []
    for label, entrants in row.contenders.items():
        field[label] = entrants if len(entrants) == 1 else known.among(entrants, key, label)
        if len(entrants) > 1 and (arguments.retry_settings or not field[label]):
            field[label] = trial.finalists(row, entrants, scratch)
            tried.append(label)
    results = measure(row, field, arguments, scratch)
    if arguments.orders is None and arguments.records is None:  # on other work, other settings may win
        for label in tried:
            known.remember(map(results[label].best, filter(results[label].has, row.measures)), key, label)
    return results


def memory_needed(workload):
    """For the input, the ranks' copy of it, what they read back, the file, and the libraries' own buffers."""
    return 6 * workload.bytes + 2**30


def main():
    arguments = parse_arguments()
    have = Libraries(arguments.build.resolve(), arguments.peers.resolve())
    chosen = {name: adjusted(make(have), arguments) for name, make in arguments.rows.items()}
    chosen = {name: row for name, row in chosen.items() if row.contenders}
    if not chosen:
        sys.exit("compare: no contender in these rows matches --contenders")
    outcomes = {}
    with warm_memory.reserve(max(memory_needed(row.workload) for row in chosen.values())):
        for name, row in chosen.items():
            print(name, file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
                outcomes[name] = row, run_row(name, row, arguments, pathlib.Path(scratch))
            print(report.figures(name, *outcomes[name]), flush=True)
    print(report.ratios(outcomes), end="")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(report.chart_groups(outcomes)))


if __name__ == "__main__":
    main()
