"""A model's build finds lib/millrace/pio where it looks for ParallelIO, in a prefix that was moved."""
import os
import pathlib
import subprocess

from harness import PATIENCE, CommandTest, open_raw

MODEL = pathlib.Path(__file__).resolve().parent / "model" / "pio_model.f90"
PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(model Fortran)
find_package(MPI REQUIRED)
find_package(PIO 2.6 REQUIRED COMPONENTS Fortran C)
add_executable(model "{MODEL}")
target_link_libraries(model PRIVATE PIO::PIO_Fortran MPI::MPI_Fortran)
"""


class MovedPrefix(CommandTest):
    def succeed(self, *command):
        result = subprocess.run(list(map(str, command)), cwd=self.directory, env=self.environment, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def test_a_model_links_by_parallelios_names_or_by_its_package_and_runs(self):
        cmake = os.environ["CMAKE"]
        self.succeed(cmake, "--install", os.environ["BUILD"], "--prefix", self.directory / "first")
        prefix = (self.directory / "first").rename(self.directory / "moved")
        pio, = prefix.glob("lib*/**/millrace/pio")
        self.assertIn("PIO Version:", (pio / "lib/libpio.settings").read_text())
        flags = [f"-I{pio}/include", f"-L{pio}/lib", "-lpiof", "-lpioc"]
        self.succeed(os.environ["MPIFORT"], MODEL, *flags, "-o", "model")
        (self.directory / "CMakeLists.txt").write_text(PROJECT)
        self.succeed(cmake, "-S", ".", "-B", "build", "-G", "Ninja", f"-DPIO_ROOT={pio}")
        self.succeed(cmake, "--build", "build")
        for model in "./model", "build/model":
            log = self.succeed(prefix / "bin/millrace", "run", "--", os.environ["MPIEXEC"], "-n", 2, model)
            self.assertNotIn("waited, because", log)
            with open_raw(self.directory / "out.nc") as file:
                self.assertEqual(list(file["cell"][:]), [10, 11])
            (self.directory / "out.nc").unlink()
