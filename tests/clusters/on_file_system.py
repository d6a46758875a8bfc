#!/usr/bin/env python3
"""Runs a command beside a GlusterFS or a MooseFS of its own: on_file_system.py glusterfs|moosefs COMMAND...

The servers, their network and their mounts live in private namespaces, and end with the command. The file system is
mounted once for each of three aggregators and once for the command, all with default options, so each has its own
cache. The command gets two variables:

  MILLRACE_TEST_DIRECTORY  the file system, through the command's own mount
  MILLRACE_TEST_NODE       a program that runs its arguments with the mount of its MPI rank at that path

It needs root, /dev/fuse and Debian's packages. Without them it says so, and ends with status 77.
"""
import os
import pathlib
import shutil
import socket
import subprocess
import sys
import tempfile

SKIPPED = 77
NODES = 3
ADDRESS = "192.0.2.1"  # set aside for examples; neither file system accepts a loopback address
HOST = "storage"
PROGRAMS = {"glusterfs": ["glusterd", "mount.glusterfs"], "moosefs": ["mfsmaster", "mfschunkserver", "mfsmount"]}
NAMESPACES = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def run(*command: object) -> None:
    # A daemon would keep a pipe open, so the output goes to a file.
    with tempfile.TemporaryFile("w+") as output:
        if subprocess.run([str(word) for word in command], stdout=output, stderr=output, check=False).returncode:
            output.seek(0)
            sys.exit(f"{command[0]} failed: {output.read()}")


def obstacle(kind: str) -> str | None:
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "it needs root and /dev/fuse"
    if missing := [program for program in ["ip", *PROGRAMS[kind]] if not shutil.which(program)]:
        return f"{missing[0]} is not installed"
    if subprocess.run([*NAMESPACES, "true"], capture_output=True, check=False).returncode:
        return "namespaces cannot be made here"
    return None


def make_network(home: pathlib.Path) -> None:
    socket.sethostname(HOST)
    run("ip", "link", "add", "near", "type", "veth", "peer", "name", "far")
    run("ip", "address", "add", f"{ADDRESS}/24", "dev", "near")
    for link in ("lo", "near", "far"):
        run("ip", "link", "set", link, "up")
    (home / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {HOST}\n")
    run("mount", "--bind", home / "hosts", "/etc/hosts")


def start_glusterfs(home: pathlib.Path, mounts: list[pathlib.Path]) -> None:
    for state in ("/var/lib/glusterd", "/var/log/glusterfs", "/run"):
        run("mount", "--mkdir", "--types", "tmpfs", "none", state)
    run("glusterd")
    run("gluster", "--mode=script", "volume", "create", "output", f"{ADDRESS}:{home}/brick", "force")
    run("gluster", "--mode=script", "volume", "start", "output")
    for mount in mounts:
        run("mount", "--types", "glusterfs", f"{ADDRESS}:/output", mount)


def start_moosefs(home: pathlib.Path, mounts: list[pathlib.Path]) -> None:
    (home / "chunks").mkdir()
    (home / "disks").write_text(f"{home}/chunks\n")
    (home / "exports").write_text(f"{ADDRESS} / rw,alldirs,admin,maproot=0:0\n")
    daemons = {"mfsmaster": {"EXPORTS_FILENAME": home / "exports"},
               "mfschunkserver": {"HDD_CONF_FILENAME": home / "disks", "MASTER_HOST": ADDRESS}}
    for daemon, settings in daemons.items():
        state = home / daemon
        state.mkdir()
        (state / "metadata.mfs").write_text("MFSM NEW")
        settings |= {"DATA_PATH": state, "WORKING_USER": "root", "WORKING_GROUP": "root"}
        (state / "settings").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        run(daemon, "-c", state / "settings", "start")
    for mount in mounts:
        run("mfsmount", mount, "-H", ADDRESS)
    run("mfssetgoal", 1, mounts[0])  # there is one chunk server to keep a copy
    run("mfssettrashtime", 0, mounts[0])
    run("dd", "if=/dev/zero", f"of={mounts[0]}/ready", "count=1", "conv=fsync")  # waits for that server
    (mounts[0] / "ready").unlink()


def serve(home: pathlib.Path, kind: str, command: list[str]) -> int:
    directory = home / "output"
    mounts = [*(home / f"node{node}" for node in range(NODES)), directory]
    for mount in mounts:
        mount.mkdir()
    make_network(home)
    (start_glusterfs if kind == "glusterfs" else start_moosefs)(home, mounts)
    variables = {"MILLRACE_TEST_DIRECTORY": str(directory),
                 "MILLRACE_TEST_NODE": str(pathlib.Path(__file__).resolve().with_name("as_node.sh"))}
    try:
        return subprocess.run(command, env=os.environ | variables, check=False).returncode
    finally:
        run("umount", "--lazy", *mounts)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--within"]:
        return serve(pathlib.Path(arguments[1]), arguments[2], arguments[3:])
    if len(arguments) < 2 or arguments[0] not in PROGRAMS:
        sys.exit(__doc__)
    if reason := obstacle(arguments[0]):
        print(f"The tests on {arguments[0]} are skipped: {reason}.")
        return SKIPPED
    with tempfile.TemporaryDirectory(prefix="millrace-file-system-") as home:
        return subprocess.run([*NAMESPACES, sys.executable, __file__, "--within", home, *arguments],
                              check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
