"""Calls a function beside a MooseFS whose traffic is limited, with a mount for each of Millrace's aggregators."""
import os
import pathlib
import pickle
import subprocess
import sys
import tempfile

CLUSTERS = pathlib.Path(__file__).resolve().parents[2] / "clusters"
RATE = 100  # MB/s
SKIPPED = 77  # the status of on_file_system.py, which then prints "...: REASON"


class Unavailable(Exception):
    """This machine cannot run the file system."""


def call(function):
    """Returns function(directory). It runs in another process, since the file system has namespaces of its own."""
    with tempfile.TemporaryDirectory() as directory:
        exchange = pathlib.Path(directory) / "pickle"
        exchange.write_bytes(pickle.dumps(function))
        command = [CLUSTERS / "on_file_system.py", "--rate", str(RATE), "moosefs", sys.executable, __file__, exchange]
        environment = os.environ | {"MILLRACE_LAUNCHER": str(CLUSTERS / "mpiexec_on_nodes.sh")}
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        if result.returncode == SKIPPED:
            raise Unavailable(result.stdout.partition(": ")[2].strip())
        result.check_returncode()
        return pickle.loads(exchange.read_bytes())


def answer(exchange):
    function = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(function(pathlib.Path(os.environ["MILLRACE_TEST_DIRECTORY"]))))


if __name__ == "__main__":
    answer(pathlib.Path(sys.argv[1]))
