"""Where a model's files land, and who may use them."""
import errno
import os
import shutil
import stat
import struct
import subprocess
import sys

import millrace
from harness import MILLRACE, PATIENCE, open_raw
from test_odd_files import FORMATS, Connected

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


def acl_for(user):
    """The owner and that user may read and write, and nobody else anything."""
    entries = [(0x01, 6, -1), (0x02, 6, user), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access_to(path):
    return stat.S_IMODE(path.stat().st_mode), os.getxattr(path, ACL) if ACL in os.listxattr(path) else None


class Permissions(Connected):
    def set_list(self, path, name, user):
        try:
            os.setxattr(path, name, acl_for(user))
        except OSError as error:
            if error.errno == errno.EOPNOTSUPP:
                self.skipTest("this file system has no access control lists")
            raise

    def write(self, name, expected, **options):
        with self.io.create(self.path, name, **options) as file:
            file.add_dimension("t", None)
            file.add_variable("v", "i4", ["t"])[:2] = [1, 2]
            file.sync()
            self.assert_all_files_have(expected)
            file.add_variable("late", "i4", ["t"])[:2] = [3, 4]  # a classic file goes on in a copy
            file.check()
            self.assert_all_files_have(expected)
        self.assert_all_files_have(expected)
        with self.output() as file:
            self.assertEqual(list(file["v"][:]), [1, 2])

    def assert_all_files_have(self, expected):
        self.assertEqual({access_to(path) for path in self.directory.iterdir()}, {expected})

    def test_a_new_file_follows_the_umask_of_the_model(self):
        self.addCleanup(os.umask, os.umask(0))
        for mask in (0o077, 0o002):
            os.umask(mask)
            for name in FORMATS:
                self.write(name, (0o666 & ~mask, None))
                self.path.unlink()

    def test_a_replacement_has_the_access_control_list(self):
        self.path.touch(0o600)
        self.set_list(self.path, ACL, 4711)
        for name in FORMATS:
            self.write(name, (0o660, acl_for(4711)), publish_at_sync=name == "cdf5")

    def test_a_replacement_does_not_gain_the_default_list_of_its_directory(self):
        self.path.touch()
        self.path.chmod(0o640)
        self.set_list(self.directory, DEFAULT_ACL, 4711)
        self.write("cdf5", (0o640, None))
        self.path.unlink()
        self.write("cdf5", (0o660, acl_for(4711)))

    def test_moving_data_keeps_the_list_and_the_attributes_and_never_parts_links(self):
        self.write("cdf5", (0o666 & ~self.umask(), None))
        self.set_list(self.path, ACL, 4711)
        os.setxattr(self.path, "user.origin", b"spin-up")
        with self.io.open(self.path, "a") as file:
            file.add_variable("later", "i4", ["t"])
        self.assertEqual(access_to(self.path), (0o660, acl_for(4711)))
        self.assertEqual(os.getxattr(self.path, "user.origin"), b"spin-up")
        os.link(self.path, self.directory / "link.nc")
        with self.assertRaisesRegex(millrace.Error, "hard links"), self.io.open(self.path, "a") as file:
            file.add_variable("latest", "i4", ["t"])
        self.assertEqual((self.path.stat().st_nlink, self.files()), (2, ["link.nc", "out.nc"]))
        with self.output() as file:
            self.assertEqual(list(file.variables), ["v", "late", "later"])

    def test_a_copy_is_no_more_open_than_its_original(self):
        self.io.create(self.path).close()
        self.path.chmod(0o600)
        self.millrace("copy", "out.nc", "copy.nc")
        self.assert_all_files_have((0o600, None))

    @staticmethod
    def umask():
        mask = os.umask(0)
        os.umask(mask)
        return mask

    def test_no_file_is_created_with_more_access_than_it_ends_with(self):
        self.path.touch(0o600)
        trace = self.new_directory() / "trace"
        model = "import millrace\nwith millrace.connect() as io: io.create('out.nc', publish_at_sync=True).sync()"
        subprocess.run(["strace", "-f", "-o", trace, "-e", "trace=openat", MILLRACE, "run", "--", sys.executable,
                        "-c", model], cwd=self.directory, capture_output=True, timeout=PATIENCE, check=True,
                       env={name: value for name, value in self.environment.items() if name != "MILLRACE_CONTACT"})
        made = [line for line in trace.read_text().splitlines() if "out.nc" in line and "O_CREAT" in line]
        self.assertEqual([", 0600" in line for line in made], [True] * 3, made)


class Container(Connected):
    def container(self, mounting):
        command = ["unshare", "--user", "--map-root-user", "--mount"]
        if not shutil.which("unshare") or subprocess.run([*command, "true"], check=False).returncode != 0:
            self.skipTest("no namespace can be made here")
        return [*command, "sh", "-c", mounting + ' && exec "$@"', "-"]

    def run_here(self, *command, environment=None):
        return subprocess.run(command, cwd=self.directory, env=environment or self.environment, capture_output=True,
                              text=True, timeout=PATIENCE, check=False)

    def test_the_roots_of_two_file_systems_of_one_kind_are_told_apart(self):
        (self.directory / "data").mkdir()
        private = self.container("mount -t tmpfs tmpfs data")
        model = "import millrace\nwith millrace.connect() as io: io.create('data/out.nc').check()"
        environment = {name: value for name, value in self.environment.items() if name != "MILLRACE_CONTACT"}
        said = self.run_here(*private, MILLRACE, "run", "--", *private, sys.executable, "-c", model,
                             environment=environment).stderr
        self.assertIn("does not have the model's directory", said)

    def test_an_absolute_path_may_lead_to_a_directory_that_only_the_server_has(self):
        (self.directory / "data/fast").mkdir(parents=True)
        model = "import millrace, os\nwith millrace.connect() as io: io.create(os.path.abspath('data/fast/out.nc'))"
        result = self.run_here(*self.container("mount -t tmpfs tmpfs data"), sys.executable, "-c", model)
        self.assertEqual(os.listdir(self.directory / "data/fast"), ["out.nc"], result.stderr)

    def test_a_directory_that_the_server_does_not_share_is_an_error(self):
        for name in ("run", "data"):
            (self.directory / name).mkdir()
        with open_raw(self.directory / "data/in.nc", "w") as file:
            file.owner = "host"
        (self.directory / "link.nc").symlink_to("data/out.nc")
        model = """
import millrace
with millrace.connect() as io:
    for action in (lambda: io.create("data/out.nc").check(), lambda: io.create("link.nc").check(),
                   lambda: io.open("data/in.nc"), lambda: io.open("data/in.nc", "a")):
        try:
            action()
        except millrace.Error as error:
            print(error)
    io.create("run/out.nc").close()"""
        said = self.run_here(*self.container("mount --bind run data"), sys.executable, "-c", model).stdout
        self.assertEqual(said.count("does not have the model's directory"), 4, said)
        self.assertEqual((os.listdir(self.directory / "data"), os.listdir(self.directory / "run")),
                         (["in.nc"], ["out.nc"]))
