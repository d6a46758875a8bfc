"""Builds each library's driver, and knows the settings that are tried for it."""
import dataclasses
import itertools
import os
import pathlib
import shutil
import subprocess

HERE = pathlib.Path(__file__).parent
PACKAGES = ["parallelio=2.6.9=mpi_openmpi*", "adios2=*=mpi_openmpi*"]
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

    def __str__(self):
        return " ".join(word for word in self.launcher + self.settings if "/" not in word)

    def run(self, workload, directory, output, settings=(), timeout=300):
        """Returns the seconds from create to close, and those blocked."""
        shutil.rmtree(output.parent, ignore_errors=True)
        output.parent.mkdir()
        command = [*self.launcher, "--oversubscribe", "--bind-to", "none", "--timeout", str(timeout),
                   "-n", str(workload.ranks + self.spare_ranks), self.driver, directory, output,
                   *self.settings, *settings]
        result = subprocess.run(command, env=os.environ | MPI_ENVIRONMENT, capture_output=True, text=True)
        lines = [line.split() for line in result.stdout.splitlines() if line.startswith("seconds ")]
        if result.returncode != 0 or not lines:
            raise RuntimeError(f"{self.driver.name} with {self} failed: {result.stderr[-500:]}")
        return float(lines[0][1]), float(lines[0][2])


class Libraries:
    def __init__(self, build, prefix):
        self.build, self.prefix = build, prefix
        if not prefix.exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *PACKAGES], check=True)
        subprocess.run(["cmake", "--build", build, "--target", "peer_drivers"], check=True, stdout=subprocess.DEVNULL)

    def compile(self, name, *flags):
        driver, sources = self.prefix / f"driver_{name}", [HERE / "driver.cpp", HERE / f"{name}.cpp"]
        if not driver.exists() or any(path.stat().st_mtime > driver.stat().st_mtime for path in HERE.glob("*pp")):
            lib = self.prefix / "lib"
            subprocess.run(["c++", "-std=c++20", "-O2", f"-I{self.prefix}/include", *sources, "-o", driver, f"-L{lib}",
                            f"-Wl,-rpath,{lib}", *flags, "-lmpi"], check=True)
        return driver

    def mpiruns(self):
        return [(f"{self.prefix}/bin/mpirun", "--mca", "io", io) for io in ("ompio", "romio341")]

    def under_millrace(self, driver, flags, settings):
        launcher = (f"{self.build}/bin/millrace", "run", "--aggregators", "2", *flags, "--", "mpirun")
        return [Entrant(self.build / "bin" / driver, launcher, settings)]

    def millrace(self, *flags, settings=("format=cdf5",)):
        return self.under_millrace("driver_millrace", flags, settings)

    def relinked(self):
        return self.under_millrace("driver_parallelio", (), ("rearranger=box", "tasks=2"))

    def raw(self, how):
        return [Entrant(self.build / "bin/driver_raw", ("mpirun",), (f"how={how}",), netcdf=False)]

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
        return [Entrant(driver, self.mpiruns()[0][:1], choice, netcdf=False) for choice in choices]
