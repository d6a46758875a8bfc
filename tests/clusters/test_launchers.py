"""The variables that launchers and MPI libraries set, and what they do to jobs and to the server."""
import subprocess
import textwrap

import numpy as np

from harness import BINARY_DIR, PATIENCE, wait_for
from models import CELLS, ModelTest

SIZE = "with millrace.connect() as io: print(io.rank, io.size)"

# Starts a rank for each set of variables, in turn, and each when the one before has connected.
LAUNCH = """
import subprocess
RANK = '''
import sys, millrace, numpy as np
with millrace.connect() as io:
    print(flush=True)
    file = io.create(sys.argv[1])
    file.add_dimension("rank", 2)
    file.add_variable("v", "i4", ["rank"]).write(io.decomposition([2], [io.rank]), np.array([int(sys.argv[2])], "i4"))
'''
ranks = []
for variables, *arguments in launches:
    ranks.append(subprocess.Popen([sys.executable, "-c", RANK, *arguments], env=os.environ | variables,
                                  stdout=subprocess.PIPE))
    ranks[-1].stdout.readline()
sys.exit(max(rank.wait() for rank in ranks))
"""


class Launchers(ModelTest):
    def setUp(self):
        super().setUp()
        self.environment = {name: value for name, value in self.environment.items()
                            if not name.startswith(("SLURM", "PBS_", "PMI", "PALS_"))}

    def run_with(self, variables, text, status=0):
        words = [f"{name}={value}" for name, value in variables.items()]
        return self.millrace("run", "--summary=false", "--", "env", *words, *self.model(text), status=status)

    def test_two_steps_with_one_pmi_job_id_are_two_jobs(self):
        for name in ("PALS_APID", "SLURM_STEP_ID"):
            launches = [({"PMI_JOBID": "7", "PMI_SIZE": "2", "PMI_RANK": str(rank), name: str(step)},
                         f"{step}.nc", str(10 * step + rank)) for step, rank in [(1, 0), (2, 1), (1, 1), (2, 0)]]
            self.run_model(f"launches = {launches}" + textwrap.dedent(LAUNCH))
            self.assert_values([10, 11], "1.nc")
            self.assert_values([20, 21], "2.nc")

    def test_a_rank_without_a_size_is_refused(self):
        outer_step = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}
        for name, others in [("PALS_RANKID", {}), ("PMIX_RANK", {}), ("PMI_RANK", {}), ("PALS_RANKID", outer_step)]:
            refusal = self.run_with({name: 3} | others, SIZE, status=1).stderr
            self.assertRegex(refusal, f"{name} makes this process rank 3.*communicator")

    def test_another_variable_may_give_the_size(self):
        for name in ("PALS_RANKID", "PMIX_RANK"):
            launches = [({name: str(rank), "PMI_SIZE": "2"}, "out.nc", str(5 + rank)) for rank in (0, 1)]
            self.run_model(f"launches = {launches}" + textwrap.dedent(LAUNCH))
            self.assert_values([5, 6])

    def test_a_job_of_one_stays_possible(self):
        by_hand = "with millrace.connect(job='post', rank=0, size=1) as io: print(io.rank, io.size)"
        self.assertEqual(self.run_with({"PALS_RANKID": 3}, by_hand).stdout, "0 1\n")
        self.assertEqual(self.run_with({"SLURM_PROCID": 0}, SIZE).stdout, "0 1\n")
        self.assertEqual(self.run_with({"PMIX_RANK": 0, "OMPI_MCA_ess": "singleton"}, SIZE).stdout, "0 1\n")

    def test_the_server_does_not_inherit_gpu_support_and_the_model_keeps_it(self):
        self.play_site("cray")
        self.environment["MPICH_GPU_SUPPORT_ENABLED"] = "1"
        self.assertEqual(self.run_model("print(os.environ['MPICH_GPU_SUPPORT_ENABLED'])").stdout, "1\n")

    def test_an_mpi_without_threads_is_refused(self):
        self.play_site("no-threads")
        self.refused("run", "--", "true", saying="does not grant MPI_THREAD_FUNNELED")

    def test_ompio_that_locks_whole_files_does_not_wait_for_our_own_lock(self):
        self.environment |= {"OMPI_MCA_io": "ompio", "OMPI_MCA_fs_ufs_lock_algorithm": "2"}
        self.millrace("run", "--aggregators", 2, "--storage-timeout", "8s", "--", BINARY_DIR / "minimal")

    def test_a_refused_copy_leaves_the_partial_file_of_the_writer_that_came_first(self):
        """The copy's launcher lets a second server create the file after the copy has begun."""
        self.bench("--shape", "4x4", "--vars", 1, "--frames", 1)
        (self.directory / "late.sh").write_text(
            'touch begun; until [ -e created ]; do sleep 0.01; done; exec mpiexec "$@"')
        copy = self.start("copy", "--launcher", "sh late.sh", "out.nc", "copy.nc")
        wait_for((self.directory / "begun").exists, "the copy to begin")
        writer = self.start("run", "--", *self.model("""
            with millrace.connect() as io:
                file, v, cells = create(io, "copy.nc")
                file.check()
                open("created", "w").close()
                sys.stdin.readline()
                v.write(cells, np.ones(CELLS))"""), stdin=subprocess.PIPE)
        self.assertIn("another writer", copy.communicate(timeout=PATIENCE)[1])
        log = writer.communicate("\n", timeout=PATIENCE)[1]
        self.assertEqual(writer.returncode, 0, log)
        self.assert_values(np.ones(CELLS), "copy.nc")

    def test_ompio_reads_no_values_back(self):
        self.environment["OMPI_MCA_io"] = "ompio"
        result = self.run_model("""
            with millrace.connect() as io:
                file, v, cells = create(io)
                v.write(cells, np.ones(CELLS))""", "--aggregators", 2)
        self.assertEqual(result.stderr, "")
        self.assert_values(np.ones(CELLS))
