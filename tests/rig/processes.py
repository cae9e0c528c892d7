"""Running programs as other users."""

import contextlib
import os
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from .outcomes import SANITIZER_REPORT
from .stage import program

IS_ROOT = os.geteuid() == 0

# Seconds. Only a test that is about to fail waits this long.
PATIENCE = 60


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple = ()


ROOT = User(0, 0)
NOBODY = User(65534, 65534)
OTHER = User(65533, 65533)


def as_user(user):
    return User(user, user) if isinstance(user, int) else user


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Gives the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.005)
    return value


def assert_no_sanitizer_report(output):
    text = output.decode(errors="replace") if isinstance(output, bytes) else output or ""
    if SANITIZER_REPORT.search(text):
        raise AssertionError(f"a sanitizer reported:\n{text}")


class Process(subprocess.Popen):
    """A program that leads its own process group. Its three streams are text pipes unless told otherwise."""

    def __init__(self, argv, user=NOBODY, env=None, **options):
        pipe = subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True, "start_new_session": True, **options}
        if options["text"]:
            options.setdefault("errors", "surrogateescape")
        if IS_ROOT:
            user = as_user(user)
            options.update(user=user.uid, group=user.gid, extra_groups=user.groups)
        # Nothing that a test starts may talk to the service manager of whoever runs the tests.
        inherited = dict.fromkeys(["NOTIFY_SOCKET", "JOURNAL_STREAM", "WATCHDOG_USEC", "LISTEN_FDS"])
        env = {**os.environ, **inherited, **(env or {})}
        env = {name: str(value) for name, value in env.items() if value is not None}
        super().__init__([program(argv[0]), *map(str, argv[1:])], env=env, **options)

    def finish(self, input=None, timeout=PATIENCE):
        """Waits for the end, and gives a CompletedProcess."""
        stdout, stderr = self.communicate(input, timeout)
        assert_no_sanitizer_report(stderr)
        return subprocess.CompletedProcess(self.args, self.returncode, stdout, stderr)

    def read_line(self, stream=None):
        """One line of standard output, or of `stream`, with nothing read ahead. Empty at the end."""
        fd, line = (stream or self.stdout).fileno(), b""
        poller = select.poll()
        poller.register(fd, select.POLLIN)
        while not line.endswith(b"\n"):
            assert poller.poll(PATIENCE * 1000), f"{self.args} printed no line"
            if not (byte := os.read(fd, 1)):
                break
            line += byte
        return line.decode(errors="surrogateescape")

    def move_to(self, cgroup):
        (cgroup / "cgroup.procs").write_text(str(self.pid))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def resident_kib(self):
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") // 1024

    def close(self):
        """Kills it with its process group. Once it has been waited for, its id is no longer ours to signal."""
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.kill()
            self.wait()
        for stream in filter(None, [self.stdin, self.stdout, self.stderr]):
            with contextlib.suppress(BrokenPipeError):
                stream.close()


class Workload(Process):
    """The workload program, at rest in a `serve` or `wait` step. `tid` is the thread that rests."""

    tid = None

    def settle(self):
        line = self.read_line()
        assert line, f"the workload ended: {self.stderr.read()}"
        self.tid = int(line)
        return self.tid

    def go(self, steps=""):
        """Sends a line of steps, and returns at once."""
        self.stdin.write(steps + "\n")
        self.stdin.flush()

    def do(self, steps=""):
        """Sends a line of steps, and returns when a thread rests again."""
        self.go(steps)
        return self.settle()
