"""File systems that this machine does not have: one that loses other nodes' writes, and Lustre."""
import collections
import re
import struct
import subprocess

import h5py
import numpy as np

from harness import MILLRACE, PATIENCE
from models import CELLS, READER_BESIDE_WRITER, ModelTest

STRIPE = 65536

WRITE_AND_READ = """
    with millrace.connect() as io:
        for format in ("cdf5", "netcdf4"):
            file, v, cells = create(io, format + ".nc", format)
            v.write(cells, np.arange(CELLS, dtype="f8"))
            file.close()
            assert (io.open(format + ".nc").variables["v"].read(cells) == np.arange(CELLS)).all()"""


class LossyNodes(ModelTest):
    def test_the_probe_finds_it_out_and_one_node_writes(self):
        self.play_site("nodes", "lossy")
        log = self.run_model(WRITE_AND_READ, "--aggregators", 3).stderr
        self.assertEqual(len(re.findall("aggregator 0 alone writes and reads .* does not read what", log)), 1, log)
        for name in ("cdf5.nc", "netcdf4.nc"):
            self.assert_values(np.arange(CELLS), name)
        self.assertEqual(self.files(), ["cdf5.nc", "netcdf4.nc"])

    def test_a_reader_from_before_the_probe_sees_what_the_one_node_has_synced(self):
        self.run_model(READER_BESIDE_WRITER)
        self.play_site("nodes", "lossy")
        self.run_model(READER_BESIDE_WRITER.replace('("cdf5", {}), ', ""), "--aggregators", 3)

    def test_doctor_says_what_the_server_will_do(self):
        self.play_site("nodes", "lossy")
        self.assertRegex(self.millrace("doctor").stdout, r"warning +small writes .*\n.*from aggregator 0 alone")

    def test_doctor_fails_a_file_system_that_loses_writes_on_one_machine(self):
        self.play_site("lossy")
        self.assertRegex(self.millrace("doctor", status=1).stdout, "PROBLEM +small writes")

    def test_verifying_reads_on_another_aggregator(self):
        self.play_site("nodes", "lossy", "spare-probe")
        log = self.run_model(WRITE_AND_READ, "--aggregators", 3, "--verify", status=1).stderr
        self.assertRegex(log, "reads back differently on aggregator [02]|cannot read back")


def plain_layout(size, count):
    return struct.pack("<II16xIHH", 0x0BD10BD0, 1, size, count, 0xFFFF)


class Lustre(ModelTest):
    def targets_by_writer(self, targets, *arguments):
        """The storage targets to which each process writes, as strace sees it. Metadata is left out."""
        log = self.temporary / "trace"
        strace = ["strace", "-ff", "--seccomp-bpf", "-qq", "-y", "-s0", "-e", "pwrite64,fallocate", "-o", log]
        subprocess.run([*strace, MILLRACE, "bench", "--keep", "--output", "out.nc", "--shape", "8x200x200",
                        "--vars", "2",
                        "--frames", "6", *map(str, arguments)], cwd=self.directory, env=self.environment,
                       capture_output=True, timeout=PATIENCE, check=True)
        self.assert_ramp((8, 200, 200), 2, 6)
        metadata = self.metadata_test()
        written = collections.defaultdict(set)
        for thread in self.temporary.glob("trace.*"):
            calls = thread.read_text()
            thread.unlink()
            self.assertNotRegex(calls, r"fallocate\(\d+<[^>]*out\.nc")
            for size, offset in re.findall(r"pwrite64\(\d+<[^>]*/out\.nc[^>]*>, .*, (\d+), (\d+)\)", calls):
                if not metadata(int(offset)):
                    stripes = range(int(offset) // STRIPE, (int(offset) + int(size) - 1) // STRIPE + 1)
                    written[thread] |= {stripe % targets for stripe in stripes}
        return sorted(map(sorted, written.values()))

    def metadata_test(self):
        """Whether an offset lies outside the chunks of a netCDF-4 file, or in a classic header."""
        if not h5py.is_hdf5(self.directory / "out.nc"):
            return lambda offset: offset < 8
        with h5py.File(self.directory / "out.nc") as file:
            chunks = [file[name].id.get_chunk_info(number) for name in ("var0000", "var0001")
                      for number in range(file[name].id.get_num_chunks())]
        return lambda offset: not any(0 <= offset - chunk.byte_offset < chunk.size for chunk in chunks)

    def test_each_target_has_one_writer(self):
        for encoding in (["--format", "cdf5"], ["--format", "netcdf4"], ["--compression", "deflate:1"]):
            with self.subTest(encoding):
                written = self.targets_by_writer(4, "--aggregators", 2, "--stripe-size", STRIPE, "--stripe-count", 4,
                                                 *encoding)
                self.assertEqual(written, [[0, 2], [1, 3]])

    def test_with_fewer_targets_each_has_a_group_and_hints_ask_for_them(self):
        written = self.targets_by_writer(2, "--aggregators", 4, "--hint", f"striping_unit={STRIPE};striping_factor=2")
        self.assertEqual(written, [[0], [0], [1], [1]])

    def test_a_new_file_gets_the_layout_that_was_asked_for(self):
        self.play_site("lustre")
        self.directory /= "run"
        self.directory.mkdir()
        self.directory.with_suffix(".layout").write_bytes(plain_layout(2**20, 8))
        log = self.run_model("""
            with millrace.connect() as io:
                io.create("hints", hints={"striping_unit": 2**21, "striping_factor": 4})
                io.create("all", stripe_count=-1)
                io.create("size", stripe_size=2**22)
                io.create("odd", stripe_size=100000)""").stderr
        layouts = {path.name.split(".")[0]: path.read_bytes() for path in self.directory.glob("*.layout")}
        self.assertEqual(layouts, {"hints": plain_layout(2**21, 4), "all": plain_layout(2**20, 0xFFFF),
                                   "size": plain_layout(2**22, 8)})
        self.assertRegex(log, "odd' keeps the stripe size of its directory: .* multiples of 64 KiB")
