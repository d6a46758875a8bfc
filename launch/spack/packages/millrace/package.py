"""A Spack recipe that builds the checkout it lies in. It has not been run."""
import pathlib

from spack.package import CMakePackage, depends_on, extends, variant, version, when


class Millrace(CMakePackage):
    """I/O forwarding and aggregation for simulation codes."""

    git = pathlib.Path(__file__).resolve().parents[4].as_uri()

    version("main", branch="main")

    variant("server", default=True, description="Build the server and the millrace command")
    variant("fortran", default=True, description="Build the Fortran module")
    variant("python", default=False, description="Build the Python package")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cppzmq", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("libzmq@4.3: +libsodium")
    depends_on("libsodium")
    depends_on("protobuf@3.21")
    depends_on("utf8proc")

    with when("+server"):
        depends_on("mpi", type=("build", "link", "run"))
        depends_on("hdf5@1.10.8: +mpi")
        depends_on("parallel-netcdf@1.12.2:")  # earlier ones delete a symbolic link that they create a file through
        depends_on("libdeflate")
        depends_on("zstd")
        depends_on("isa-l", when="target=x86_64:")
        depends_on("spdlog")
        depends_on("cli11", type="build")
        depends_on("tomlplusplus")

    with when("+python"):
        extends("python")
        depends_on("python@3.10:")
        depends_on("py-pybind11@2.10:", type="build")
        depends_on("py-numpy@1.24:", type="run")

    def cmake_args(self) -> list:
        arguments = [
            self.define("MILLRACE_TESTS", False),
            self.define("CMAKE_DISABLE_FIND_PACKAGE_MPI", self.spec.satisfies("~server")),
            self.define_from_variant("MILLRACE_SERVER", "server"),
            self.define_from_variant("MILLRACE_FORTRAN", "fortran"),
            self.define_from_variant("MILLRACE_PYTHON", "python"),
        ]
        if self.spec.satisfies("+python"):
            arguments.append(self.define("Python_EXECUTABLE", self.spec["python"].command.path))
        return arguments
