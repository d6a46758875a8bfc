"""What crosses each kind of network. Run as a script, it makes a network namespace of its own to record in."""
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import unittest

from harness import MILLRACE, PATIENCE, CommandTest, open_raw

SKIPPED = 77
ADDRESSES = {"ib0": "192.0.2.1", "eth7": "192.0.2.2", "hsn0": "192.0.2.3", "eth8": "192.0.2.4", "lo": "192.0.2.5"}
SETUP = " && ".join([
    "ip link set lo up", "ip link add ib0 type veth peer name eth7", "ip link add hsn0 type veth peer name eth8",
    *(f"ip address add {address}/32 dev {name} && ip link set {name} up" for name, address in ADDRESSES.items())])
MODEL = """cp "$MILLRACE_CONTACT" contact.json
"$0" bench --shape 10x10 --vars 1 --frames 1 --clients 2 --keep --output embargoed.nc &&
"$0" status --json && env && cat /proc/$PPID/cmdline"""


@contextlib.contextmanager
def recording():
    """Yields a list of the packets between this namespace's own addresses, which is whole after the block."""
    packets = []
    end = b"the end of the recording"

    def record():
        while not packets or end not in packets[-1]:
            packets.append(tap.recv(1 << 17))

    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        tap.bind(("lo", 0x0800))
        tap.settimeout(PATIENCE)
        recorder = threading.Thread(target=record)
        recorder.start()
        try:
            yield packets
        finally:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as last:
                last.bind(("127.0.0.1", 0))
                last.sendto(end, last.getsockname())
            recorder.join()


@unittest.skipUnless(os.environ.get("IN_TEST_NAMESPACE"), "it needs its own network namespace")
class Networks(CommandTest):
    def traffic(self, *flags):
        """Runs a model over TCP, and checks that the secret is neither sent nor shown."""
        with recording() as packets:
            result = self.millrace("run", *flags, "--transport", "tcp", "--report", "report.html", "--trace",
                                   "trace.json", "--", "sh", "-c", MODEL, MILLRACE)
        with open_raw(self.directory / "embargoed.nc") as file:
            self.assertEqual(file["var0000"][:].ravel().tolist(), list(range(100)))
        (self.directory / "embargoed.nc").unlink()
        traffic = b"".join(packets)
        secret = json.loads((self.directory / "contact.json").read_text())["secret"]
        shown = [result.stdout, result.stderr, *((self.directory / name).read_text()
                                                 for name in ("report.html", "trace.json"))]
        self.assertFalse(secret.encode() in traffic, "the secret was sent")
        self.assertFalse(any(secret in text for text in shown), "the secret was shown")
        return traffic

    def assert_encrypts(self, expected, *choices):
        for flags in choices:
            with self.subTest(flags):
                traffic = self.traffic(*flags)
                self.assertEqual((b"CURVE" in traffic, b"embargoed.nc" not in traffic), (expected, expected))

    def test_an_ordinary_network_is_encrypted(self):
        self.assert_encrypts(True, ["--interface", "eth7"], ["--interface", ADDRESSES["eth7"]],
                             ["--interface", ADDRESSES["lo"]])

    def test_loopback_and_a_clusters_fabric_are_not(self):
        self.assert_encrypts(False, [], ["--interface", "ib0"], ["--interface", ADDRESSES["hsn0"]])

    def test_the_setting_decides_if_it_is_given(self):
        (self.directory / "site.toml").write_text("encrypt = false\n")
        self.assert_encrypts(False, ["--interface", "eth7", "--config", "site.toml"])
        self.assert_encrypts(True, ["--interface", "ib0", "--encrypt"])

    def test_a_contact_file_of_another_node_is_taken_over_once_its_server_does_not_answer(self):
        first = self.start("run", "--interface", "eth7", "--contact", "near", "--", "sh", "-c", "echo up && cat",
                           stdin=subprocess.PIPE)
        self.assertEqual(first.stdout.readline(), "up\n")
        contact = json.loads((self.directory / "near").read_text())
        contact["aggregators"][0].update(host="node7", machine="another", ipc="ipc:///absent")
        (self.directory / "far").write_text(json.dumps(contact))
        self.refused("run", "--contact", "far", "--", "true", saying="on node7, may still be running")
        first.communicate("", timeout=PATIENCE)
        self.millrace("run", "--contact", "far", "--timeout", "2s", "--", MILLRACE, "status")

    def test_mpi_does_not_carry_the_secret_in_the_clear(self):
        self.environment.update(OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo")
        if b"ipc://" not in self.traffic("--aggregators", 2, "--interface", "eth7"):
            self.skipTest("this MPI did not send the aggregators' addresses over TCP")


if __name__ == "__main__":
    inside = ["unshare", "--net", "--map-root-user", "sh", "-c"]
    if subprocess.run(["env", *inside, SETUP], check=False).returncode != 0:
        print("Skipped: no network namespace can be made here.")
        sys.exit(SKIPPED)
    os.execvp("env", ["env", "IN_TEST_NAMESPACE=1", *inside, SETUP + ' && exec "$0" -B -m unittest -v test_networks',
                      sys.executable])
