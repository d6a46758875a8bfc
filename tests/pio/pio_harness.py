"""Running a test's model on four ranks under `millrace run`."""
import os

from harness import BINARY_DIR, CommandTest, open_raw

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

    def values(self, path, variable):
        with open_raw(self.directory / path) as file:
            return file[variable][...].tolist()
