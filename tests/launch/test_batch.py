"""What `run` would start in a batch allocation."""
import os
import shlex
import subprocess

from harness import CommandTest


class DryRun(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment = {name: value for name, value in self.environment.items()
                            if not name.startswith(("SLURM_", "PBS_"))}

    def commands(self, *arguments, **variables):
        self.environment.update(variables)
        server, model = map(shlex.split, self.millrace("run", "--dry-run", *arguments).stdout.splitlines())
        return server, model

    def test_on_one_machine_the_server_stays_on_loopback_and_nothing_starts(self):
        server, model = self.commands("--", "touch", "ran")
        self.assertEqual(server[1:3], ["-n", "1"])
        self.assertFalse([word for word in server if word.startswith("--interface")])
        self.assertEqual(model[1:], ["touch", "ran"])
        self.assertEqual(self.files(), [])

    def test_under_srun_each_node_gets_an_aggregator(self):
        server, model = self.commands("--", "srun", "--mpi=pmix", "./model", SLURM_JOB_ID="7", SLURM_JOB_NUM_NODES="3")
        self.assertEqual(server[0], "srun")
        self.assertLessEqual({"--overlap", "--nodes=3", "--mpi=pmix"}, set(server))
        self.assertEqual(server[server.index("-n") + 1], "3")
        settings = dict(word.split("=", 1) for word in server[server.index("serve") + 1:-1])
        self.assertIn(settings["--interface"], os.listdir("/sys/class/net"))
        self.assertEqual(os.path.dirname(settings["--contact"]), str(self.directory.resolve()))
        self.assertEqual(model[0], "MILLRACE_CONTACT=" + settings["--contact"])

    def test_from_a_login_node_the_contact_file_is_where_the_one_allocated_node_sees_it(self):
        server, _ = self.commands("--", "srun", "./model", SLURM_JOB_ID="7", SLURM_JOB_NUM_NODES="1")
        settings = dict(word.split("=", 1) for word in server[server.index("serve") + 1:-1])
        self.assertEqual(os.path.dirname(settings["--contact"]), str(self.directory.resolve()))
        self.assertIn("--interface", settings)
        server, _ = self.commands("--", "srun", "./model", SLURMD_NODENAME="node1")
        self.assertFalse([word for word in server if word.startswith("--interface")])

    def test_what_the_user_chose_stays(self):
        server, _ = self.commands("--aggregators", 2, "--interface", "eth9", "--contact", "/shared/c", "--",
                                  "srun", "m", SLURM_JOB_ID="7", SLURM_JOB_NUM_NODES="3")
        self.assertIn("--nodes=2", server)
        self.assertCountEqual(server[server.index("serve") + 1:],
                              ["--interface=eth9", "--summary=true", "--contact=/shared/c", "&"])

    def test_under_pbs_the_hosts_are_counted(self):
        (self.directory / "nodes").write_bytes(b"a\r\na\r\nb\r\nb")
        server, _ = self.commands("--", "mpiexec", "./model", PBS_NODEFILE="nodes")
        self.assertEqual(server[server.index("-n") + 1], "2")
        self.environment["PBS_NODEFILE"] = "missing"
        self.refused("run", "--", "true", saying="PBS_NODEFILE names 'missing'")

    def test_a_shell_reads_the_arguments_back_unchanged(self):
        words = ["", "it's", "$(touch ran)", "a b;c", "*"]
        line = self.millrace("run", "--dry-run", "--", "printf", "%s|", *words).stdout.splitlines()[1]
        echoed = subprocess.run(["sh", "-c", line], cwd=self.directory, capture_output=True, text=True, check=True)
        self.assertEqual(echoed.stdout, "|".join(words) + "|")
