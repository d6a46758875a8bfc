"""Running a test's model on four ranks under `millrace run`."""
import os
import subprocess

import netCDF4
import numpy as np
from harness import BINARY_DIR, PATIENCE, CommandTest, open_raw, wait_for

PNETCDF, NETCDF4 = 1, 4
BOX, SUBSET = 1, 2
WRITE, NOCLOBBER = 1, 4

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,ofi,openib,uct",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def launch(program, *arguments):
    return [os.environ["MPIEXEC"], "-n", "4", BINARY_DIR / program, *arguments]


class ModelTest(CommandTest):
    program = None

    def setUp(self):
        super().setUp()
        self.environment.update(OPEN_MPI)

    def model(self, *arguments, status=0):
        return self.millrace("run", "--aggregators", 2, "--", *launch(self.program, *arguments), status=status)

    def serve(self, *flags):
        contact = self.directory / "contact"
        self.environment["MILLRACE_CONTACT"] = str(contact)
        server = self.start("serve", *flags)
        wait_for(contact.exists, "the server")
        return server

    def start_holding(self, *arguments):
        """Returns at the model's first hold."""
        model = subprocess.Popen(launch(self.program, *arguments), cwd=self.directory, env=self.environment,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(model.communicate, timeout=PATIENCE)
        self.addCleanup(model.terminate)
        self.assertEqual(model.stdout.readline(), "holding\n")
        return model

    def finish(self, process, status=0):
        _, said = process.communicate("\n", timeout=PATIENCE)
        self.assertEqual(process.returncode, status, said)
        return said

    def values(self, path, variable):
        with open_raw(self.directory / path) as file:
            return file[variable][...].tolist()


class ScriptTest(ModelTest):
    """For scripted_model.cpp."""

    program = "pio_scripted_model"

    def script(self, *lines):
        path = self.new_directory() / "script"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def run_script(self, *lines, flags=(), status=0):
        command = launch(self.program, self.script(*lines))
        return self.millrace("run", "--aggregators", 2, *flags, "--", *command, status=status)

    def map_file(self, maps):
        path = self.new_directory() / "map"
        path.write_text("".join(" ".join(map(str, indices)) + "\n" for indices in maps))
        return path


def written(maps, cells, frame):
    """What the scripted model's write leaves in a record."""
    values = np.full(cells, netCDF4.default_fillvals["f8"])
    for rank, indices in reversed(list(enumerate(maps))):
        held = np.array([index for index in indices if index >= 0], int)
        values[held] = 1e8 * frame + 1e7 * rank + held
    return values
