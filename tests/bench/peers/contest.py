"""Runs the same workloads through Millrace and its peers, and prints the medians and their ratios as Markdown.

In the rows slow-*, a model computes and writes in turn, on a MooseFS of 100 MB/s; they need root and /dev/fuse.
In the others, each contender writes its file and reads it back, once untimed and then timed, in the same processes.
The rows ranks-* are cold: they have no untimed round, and fresh processes for each timed one.
"""
import argparse
import functools
import pathlib
import re
import sys
import tempfile

import chart
import measuring
import report
import rows
import slow_storage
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
    parser.add_argument("--repeats", type=positive, default=3,
                        help="timed rounds in each launch; in slow-* and ranks-*, whole runs (%(default)s)")
    parser.add_argument("--launches", type=positive, default=1,
                        help="of each contender, taken in turn, to even out a machine that drifts (%(default)s)")
    parser.add_argument("--retry-settings", action="store_true",
                        help="try all of the peers' settings again, not those in PEERS/best_settings.json")
    parser.add_argument("--directory", type=path, default="/dev/shm",
                        help="where to write; the rows slow-* keep only their input there (%(default)s)")
    parser.add_argument("--build", type=path, default=ROOT / "build", help="Millrace's build tree")
    parser.add_argument("--peers", type=path, default=ROOT / "build/peers", help="where micromamba puts the peers")
    parser.add_argument("--e3sm", type=path, nargs=2, metavar=("MAPS", "TEMPLATE"),
                        help="E3SM-IO's map_f_case_16p.nc, and a netCDF file with its history's header")
    parser.add_argument("--chart", type=path, help="draw the figures into this SVG file")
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
    if arguments.orders is not None and not row.rhythm:
        row.orders = tuple(arguments.orders)
    return row


def run_row(name, row, arguments):
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        scratch = pathlib.Path(directory)
        run_on = functools.partial(measuring.run_row, name, row, arguments, scratch)
        return slow_storage.call(run_on) if row.rhythm else run_on(scratch)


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
            try:
                outcomes[name] = row, run_row(name, row, arguments)
                print(report.figures(name, *outcomes[name]), flush=True)
            except slow_storage.Unavailable as reason:
                print(f"The row {name} is skipped: {reason}\n", flush=True)
    print(report.ratios(outcomes), end="")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(report.chart_groups(outcomes)))


if __name__ == "__main__":
    main()
