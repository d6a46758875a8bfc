"""The rows of the comparison: a workload, who runs it, and the ratios that are taken between them."""
import dataclasses
import functools

import workloads
from entrants import AGGREGATORS

ORDERS = ("as-written", "by-variable", "random")

MILLRACE = "Millrace"
NETCDF4 = "Millrace, netCDF-4"
RELINKED = "Millrace, ParallelIO's API"
PARALLELIO = "ParallelIO"
NETCDF_C = "netCDF-C, netCDF-4"
ADIOS2 = "ADIOS2 BP5 (not netCDF)"
BARE = "Bare copies (not netCDF)"


@dataclasses.dataclass(frozen=True)
class Ratio:
    """A contender against a reference, in one of the driver's measures or in "size"."""
    contender: str
    reference: str
    measure: str = "write"


@dataclasses.dataclass
class Row:
    workload: workloads.Workload
    contenders: dict  # the entrants of each, by label
    ratios: list
    orders: tuple = ORDERS[:1]
    compute_ms: int = 0
    rhythm: str = ""  # one of rhythm.hpp's; such a row runs on slow storage
    cold: bool = False  # each round is a launch, with no untimed round before it
    settings_of: str = ""  # another row, in which the peers do the same work

    @property
    def measures(self):
        if self.rhythm:
            return ("blocked", "whole")
        return (*(("blocked", "inside") if self.compute_ms else ("write",)), *self.orders)

    def driver_settings(self, rounds, orders):
        if self.rhythm:
            return {"rhythm": self.rhythm, "compute": self.compute_ms}
        untimed, timed = (0, 1) if self.cold else (1, rounds)
        return {"untimed": untimed, "timed": timed, "compute": self.compute_ms, "orders": ",".join(orders)}

    def files(self, output):
        """The workload's records in each file that a driver makes of the path `output`."""
        records = range(self.workload.frames)
        if self.rhythm == "files":
            return {output.with_suffix(f".{record}{output.suffix}"): range(record, record + 1) for record in records}
        return {output: records}


def ratios(contenders, references, measures=("write",)):
    return [Ratio(contender, reference, measure)
            for reference in references for measure in measures for contender in contenders]


def model_on_slow_storage(have, rhythm):
    contenders = {RELINKED: have.relinked(wait=False), PARALLELIO: have.parallelio()}
    return Row(workloads.periodic_history(), contenders, ratios([RELINKED], [PARALLELIO], ("blocked", "whole")),
               orders=(), compute_ms=1000, rhythm=rhythm)


def large_arrays(have, pattern):
    contenders = {"pwrite": have.raw("pwrite"), MILLRACE: have.millrace(), NETCDF4: have.millrace(format="netcdf4"),
                  BARE: have.bare("shared"), PARALLELIO: have.parallelio()}
    if pattern == "tile":  # netCDF-C writes one box from each rank, and a block is none
        contenders[NETCDF_C] = have.netcdf()
    measures = ("write", *ORDERS)
    return Row(workloads.standard(pattern), contenders,
               ratios([MILLRACE, NETCDF4, PARALLELIO], ["pwrite"]) + ratios([NETCDF4, BARE], [NETCDF_C], measures)
               + ratios([MILLRACE, BARE], [PARALLELIO], measures))


def sockets(have, pattern):
    ours = {"Millrace, ipc": have.millrace("--transport", "ipc"),
            "Millrace, ipc, netCDF-4": have.millrace("--transport", "ipc", format="netcdf4"),
            "Millrace, TCP": have.millrace("--transport", "tcp"), BARE: have.bare("tcp")}
    return Row(workloads.standard(pattern), {"pwrite": have.raw("pwrite")} | ours, ratios(ours, ["pwrite"]))


def many_ranks(have, ranks):
    contenders = {MILLRACE: have.millrace(), BARE: have.bare("shared")}
    return Row(workloads.blocks(ranks), contenders, ratios([MILLRACE], [BARE], ("write", *ORDERS)), cold=True)


def alternatives(have):
    others = {"Millrace, subset": have.millrace("--rearranger", "subset"), RELINKED: have.relinked(),
              ADIOS2: have.adios2()}
    return Row(workloads.standard("tile"), {"pwrite": have.raw("pwrite")} | others, ratios(others, ["pwrite"]))


def round_robin(have):
    return Row(workloads.standard("roundrobin"), {MILLRACE: have.millrace(), PARALLELIO: have.parallelio()},
               ratios([MILLRACE], [PARALLELIO], ("write", *ORDERS)))


def computing(have):
    ours = {MILLRACE: have.millrace(), RELINKED: have.relinked()}
    others = {PARALLELIO: have.parallelio(), ADIOS2: have.adios2()}
    return Row(workloads.standard("tile"), {"memcpy": have.raw("memcpy")} | ours | others,
               ratios(ours, [PARALLELIO], ["blocked"]) + ratios(ours, ["memcpy"], ["inside"]),
               orders=(), compute_ms=150)


def deflate(have):
    contenders = {NETCDF4: have.millrace(format="netcdf4", deflate=1), NETCDF_C: have.netcdf("deflate=1")}
    return Row(workloads.standard("tile", frames=4, smooth=True), contenders,
               ratios([NETCDF4], [NETCDF_C], ("write", "size", *ORDERS)))


def history(have, workload, *flags, others=None):
    ours = {MILLRACE: have.millrace(*flags), RELINKED: have.relinked(*flags)} | (others or {})
    return Row(workload, ours | {PARALLELIO: have.parallelio()}, ratios(ours, [PARALLELIO], ("write", *ORDERS)), ORDERS)


def many_variables(have):
    return history(have, workloads.many_variables(), others={BARE: have.bare("shared")})


def small_budgets(have, frames, transport=()):
    """The file is ten times the staging of all ranks together, and ten times the memory of all aggregators."""
    workload = dataclasses.replace(workloads.many_variables(), frames=frames)
    kib = workload.bytes // 10 // 1024
    budgets = ("--staging", f"{kib // workload.ranks}KiB", "--memory", f"{kib // AGGREGATORS}KiB")
    row = history(have, workload, *budgets, *transport)
    return dataclasses.replace(row, settings_of="many-variables")


def e3sm(have, maps, template):
    return history(have, workloads.e3sm(maps, template))


# Each makes its Row from the Libraries.
BY_NAME = {
    "slow-files": functools.partial(model_on_slow_storage, rhythm="files"),
    "slow-synced": functools.partial(model_on_slow_storage, rhythm="synced"),
    "slow-reopened": functools.partial(model_on_slow_storage, rhythm="reopened"),
    "block": functools.partial(large_arrays, pattern="block"),
    "tile": functools.partial(large_arrays, pattern="tile"),
    "block-sockets": functools.partial(sockets, pattern="block"),
    "tile-sockets": functools.partial(sockets, pattern="tile"),
    "tile-alternatives": alternatives,
    **{f"ranks-{ranks}": functools.partial(many_ranks, ranks=ranks) for ranks in (4, 16, 64)},
    "round-robin": round_robin,
    "computing": computing,
    "deflate": deflate,
    "many-variables": many_variables,
    "small-budgets": functools.partial(small_budgets, frames=5),
    "small-budgets-sockets": functools.partial(small_budgets, frames=5, transport=("--transport", "ipc")),
    "large-file": functools.partial(small_budgets, frames=60),
}
