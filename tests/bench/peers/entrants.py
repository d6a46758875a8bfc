"""Builds each library's driver, and knows the settings that are tried for it."""
import dataclasses
import itertools
import os
import pathlib
import re
import shutil
import subprocess
import time

import warm_memory

HERE = pathlib.Path(__file__).parent
PACKAGES = ["parallelio=2.6.9=mpi_openmpi*", "adios2=*=mpi_openmpi*"]
AGGREGATORS = 2
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}


@dataclasses.dataclass(frozen=True)
class Entrant:
    """One library at one setting."""
    driver: pathlib.Path
    launcher: tuple
    settings: tuple = ()
    spare_ranks: int = 0
    netcdf: bool = True
    most_orders: int = 3  # of a row's orders of reading, it takes the first so many

    def __str__(self):
        return " ".join(word for word in self.launcher + self.settings if "/" not in word)

    def run(self, workload, directory, output, settings, timeout=600):
        """Returns the seconds of each timed round, by measure. driver.cpp names the settings and the measures.

        The measure "whole" is added here: from the start of the launcher to its exit, which follows any server's.
        """
        shutil.rmtree(output.parent, ignore_errors=True)
        output.parent.mkdir()
        command = [*self.launcher, "--oversubscribe", "--bind-to", "none", "--timeout", str(timeout),
                   "-n", str(workload.ranks + self.spare_ranks), self.driver, directory, output,
                   *self.settings, *(f"{key}={value}" for key, value in settings.items())]
        environment = os.environ | MPI_ENVIRONMENT | warm_memory.ENVIRONMENT
        began = time.monotonic()
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        whole = time.monotonic() - began
        times = {}
        for measure, seconds in re.findall(r"^seconds (\S+) (\S+)$", result.stdout, re.MULTILINE):
            times.setdefault(measure, []).append(float(seconds))
        if result.returncode != 0 or not times:
            raise RuntimeError(f"{self.driver.name} with {self} failed: {result.stderr[-1000:]}")
        return times | {"whole": [whole]}


class Libraries:
    def __init__(self, build, prefix):
        self.build, self.prefix = build, prefix
        if not prefix.exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *PACKAGES], check=True)
        subprocess.run(["cmake", "--build", build, "--target", "peer_drivers"], check=True, stdout=subprocess.DEVNULL)

    def compile(self, name, *flags):
        driver = self.prefix / f"driver_{name}"
        sources = [HERE / f"{stem}.cpp" for stem in ("driver", "rhythm", "workload", name)]
        inputs = [*sources, *HERE.glob("*.hpp")]
        if not driver.exists() or any(path.stat().st_mtime > driver.stat().st_mtime for path in inputs):
            lib = self.prefix / "lib"
            subprocess.run(["c++", "-std=c++20", "-O2", f"-I{self.prefix}/include", *sources, "-o", driver, f"-L{lib}",
                            f"-Wl,-rpath,{lib}", *flags, "-lmpi"], check=True)
        return driver

    def mpiruns(self):
        return [(f"{self.prefix}/bin/mpirun", "--mca", "io", io) for io in ("ompio", "romio341")]

    def under_millrace(self, driver, flags, settings, prefix=()):
        launcher = (*prefix, f"{self.build}/bin/millrace", "run", "--aggregators", str(AGGREGATORS), *flags,
                    "--", "mpirun")
        return [Entrant(self.build / "bin" / driver, launcher, settings)]

    def millrace(self, *flags, **settings):
        words = tuple(f"{key}={value}" for key, value in ({"format": "cdf5"} | settings).items())
        return self.under_millrace("driver_millrace", flags, words)

    def relinked(self, *flags, wait=True):
        """With `wait`, a close returns only when the file is stored, as a rate of writing requires."""
        prefix = ("env", "MILLRACE_CLOSE=wait") if wait else ()
        return self.under_millrace("driver_parallelio", flags, ("rearranger=box", "tasks=2"), prefix)

    def raw(self, how):
        return [Entrant(self.build / "bin/driver_raw", ("mpirun",), (f"how={how}",), netcdf=False, most_orders=0)]

    def bare(self, transport):
        return [Entrant(self.build / "bin/driver_bare", ("mpirun",), (f"transport={transport}",), netcdf=False,
                        most_orders=int(transport == "shared"))]

    def parallelio(self):
        driver = self.compile("parallelio", "-lpioc")
        shared = [Entrant(driver, mpirun, (f"rearranger={rearranger}", f"tasks={tasks}")) for mpirun, rearranger, tasks
                  in itertools.product(self.mpiruns(), ("box", "subset"), (1, 2, 4))]
        return shared + [Entrant(driver, mpirun, ("rearranger=box", "tasks=2", "async=1"), spare_ranks=2)
                         for mpirun in self.mpiruns()]

    def netcdf(self, *settings):
        return [Entrant(self.compile("netcdf", "-lnetcdf"), mpirun, settings) for mpirun in self.mpiruns()]

    def adios2(self):
        driver = self.compile("adios2", "-DADIOS2_USE_MPI", "-ladios2_cxx_mpi", "-ladios2_cxx")
        choices = [(), ("NumAggregators=2",), ("NumAggregators=4", "MinDeferredSize=0", "StatsLevel=0"),
                   ("NumAggregators=2", "AsyncWrite=true", "StatsLevel=0")]
        return [Entrant(driver, self.mpiruns()[0][:1], choice, netcdf=False, most_orders=0) for choice in choices]
