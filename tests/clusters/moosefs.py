"""Makes a MooseFS mount of on_file_system.py learn late of other nodes' writes, as it does on a busy node."""
import contextlib
import ctypes
import os
import pathlib
import time

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
TRIAL_WRITES = 20


def is_in_use():
    return pathlib.Path(os.environ["MILLRACE_TEST_DIRECTORY"], ".masterinfo").exists()


def client_of(mount):
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            command = (process / "cmdline").read_text()
            if command.startswith("mfsmount") and str(mount) in command:
                return process
    raise LookupError(f"no client has mounted {mount}")


def invalidating_thread(mount):
    """The thread that writes to the kernel whenever another node changes a file that this mount has open."""
    threads = client_of(mount) / "task"

    def writes():
        return {int(thread.name): int((thread / "io").read_text().split("syscw:")[1].split()[0])
                for thread in threads.iterdir()}

    path = pathlib.Path(os.environ["MILLRACE_TEST_DIRECTORY"], f"changing-{os.getpid()}")
    with open(path, "wb", buffering=0) as writer, open(mount / path.name, "rb"):
        path.unlink()
        before = writes()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            writer.write(b".")
            os.fsync(writer.fileno())
            for thread, count in writes().items():
                if count - before.get(thread, 0) >= TRIAL_WRITES:
                    return thread
    raise TimeoutError(f"no thread of {mount} reacts to another node's writes")


@contextlib.contextmanager
def late_invalidation(node):
    """Within the block, that node's client keeps what it has cached, whatever other nodes write."""
    thread = invalidating_thread(pathlib.Path(os.environ["MILLRACE_TEST_DIRECTORY"]).with_name(f"node{node}"))
    libc = ctypes.CDLL(None, use_errno=True)

    def ptrace(request):
        if libc.ptrace(request, thread, None, None) != 0:
            raise OSError(ctypes.get_errno(), "cannot pause or resume a thread of mfsmount")

    # A thread that is paused in the middle of its work may hold a lock that reads need.
    deadline = time.monotonic() + 30
    while "(sleeping)" not in pathlib.Path(f"/proc/{thread}/status").read_text() and time.monotonic() < deadline:
        os.sched_yield()
    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)
