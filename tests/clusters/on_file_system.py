#!/usr/bin/env python3
"""Runs a command beside a GlusterFS or a MooseFS of its own.

The servers, their network and their mounts live in private namespaces, and end with the command. The file system is
mounted once for each of three aggregators and once for the command, all with default options, so each has its own
cache. The command gets two variables:

  MILLRACE_TEST_DIRECTORY  the file system, through the command's own mount
  MILLRACE_TEST_NODE       a program that runs its arguments with the mount of its MPI rank at that path

It needs root, /dev/fuse and Debian's packages. Without them it says so, and ends with status 77.
"""
import argparse
import os
import pathlib
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile

SKIPPED = 77
NODES = 3
# Both addresses are set aside for examples. Neither file system accepts one that begins with 127.
ADDRESS = "192.0.2.1"  # the file system's, and used by nothing else
HOST_ADDRESS = "198.51.100.1"
# Open MPI names a job's shared memory after the host and the launcher's process id. Runs side by side share /dev/shm,
# and their processes have the same ids, so only the host's name keeps their jobs apart.
HOST = f"node-{secrets.token_hex(4)}"
PROGRAMS = {"glusterfs": ["glusterd", "mount.glusterfs"], "moosefs": ["mfsmaster", "mfschunkserver", "mfsmount"]}
NAMESPACES = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def run(*command: object) -> None:
    # A daemon would keep a pipe open, so the output goes to a file.
    with tempfile.TemporaryFile("w+") as output:
        if subprocess.run([str(word) for word in command], stdout=output, stderr=output, check=False).returncode:
            output.seek(0)
            sys.exit(f"{command[0]} failed: {output.read()}")


def obstacle(kind: str, limited: bool) -> str | None:
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "it needs root and /dev/fuse"
    programs = ["ip", *PROGRAMS[kind], *(["tc"] if limited else [])]
    if missing := [program for program in programs if not shutil.which(program)]:
        return f"{missing[0]} is not installed"
    if subprocess.run([*NAMESPACES, "true"], capture_output=True, check=False).returncode:
        return "namespaces cannot be made here"
    return None


def make_network(home: pathlib.Path) -> None:
    socket.sethostname(HOST)
    run("ip", "link", "add", "near", "type", "veth", "peer", "name", "far")
    run("ip", "address", "add", f"{HOST_ADDRESS}/24", "dev", "near")
    run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")  # where MPI and Millrace look for no address
    for link in ("lo", "near", "far"):
        run("ip", "link", "set", link, "up")
    (home / "hosts").write_text(f"127.0.0.1 localhost\n{HOST_ADDRESS} {HOST}\n")
    run("mount", "--bind", home / "hosts", "/etc/hosts")


def limit_traffic(megabytes_per_second: int) -> None:
    """Both ends of every connection to the file system have its address, so reads and writes share the rate."""
    burst = 2**20  # bytes; enough to keep up the rate when a busy machine's timers are late
    run("tc", "qdisc", "add", "dev", "lo", "root", "handle", "1:", "htb")  # passes what no filter matches
    run("tc", "class", "add", "dev", "lo", "parent", "1:", "classid", "1:1", "htb",
        "rate", f"{8 * megabytes_per_second}mbit", "burst", burst, "cburst", burst, "quantum", 2**16)
    run("tc", "filter", "add", "dev", "lo", "parent", "1:", "protocol", "ip", "u32",
        "match", "ip", "dst", ADDRESS, "classid", "1:1")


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


def serve(home: pathlib.Path, kind: str, rate: int | None, command: list[str]) -> int:
    directory = home / "output"
    mounts = [*(home / f"node{node}" for node in range(NODES)), directory]
    for mount in mounts:
        mount.mkdir()
    make_network(home)
    (start_glusterfs if kind == "glusterfs" else start_moosefs)(home, mounts)
    if rate:
        limit_traffic(rate)
    variables = {"MILLRACE_TEST_DIRECTORY": str(directory),
                 "MILLRACE_TEST_NODE": str(pathlib.Path(__file__).resolve().with_name("as_node.sh"))}
    try:
        return subprocess.run(command, env=os.environ | variables, check=False).returncode
    finally:
        run("umount", "--lazy", *mounts)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=int, metavar="MB/S",
                        help="limit the file system's traffic, of all mounts together, and no other traffic")
    parser.add_argument("--within", type=pathlib.Path, help=argparse.SUPPRESS)
    parser.add_argument("kind", choices=PROGRAMS)
    parser.add_argument("command", nargs=argparse.PARSER, metavar="COMMAND")
    options = parser.parse_args(arguments)
    if options.rate is not None and options.rate < 1:
        parser.error("--rate must be at least 1")
    return options


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    if options.within:
        return serve(options.within, options.kind, options.rate, options.command)
    if reason := obstacle(options.kind, limited=bool(options.rate)):
        print(f"The tests on {options.kind} are skipped: {reason}.")
        return SKIPPED
    with tempfile.TemporaryDirectory(prefix="millrace-file-system-") as home:
        return subprocess.run([*NAMESPACES, sys.executable, __file__, "--within", home, *arguments],
                              check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
