"""top, in a pipe and on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import termios

import pytest
from rig import ALLOW_ALL, OTHER, wait_until

pytestmark = pytest.mark.root

BUSY = "background [ repeat 1000000 [ pages 200 sleep 1 2000 ] ] serve"
LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l"


def json_rows(daemon, *options):
    output = daemon.cpcctl("top", "--json", "-I", "50", "-n", "3", *options, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_rows_are_sorted_and_limited(rig):
    daemon, target = rig.daemon(ALLOW_ALL), rig.workload("name pager " + BUSY)
    rows = json_rows(daemon, "-e", "cs,faults", "--sort", "page-faults")
    assert any(row.get("pid") == target.pid and row["command"] == "pager" and row["count"] for row in rows)
    first = [row for row in rows if row["time"] == rows[0]["time"]]
    counts = [row["count"] for row in first if row["event"] == "faults" and "pid" in row]
    # A task whose only slice could not be attributed is waiting, has no count, and comes last.
    assert counts == sorted(counts, key=lambda count: -1 if count is None else count, reverse=True)
    assert len(json_rows(daemon, "-e", "cs", "--rows", "1")) == 3
    assert any(row.get("pid") == target.pid != row["tid"] for row in json_rows(daemon, "--by", "thread"))


def test_without_the_cpus_grant_it_shows_only_the_callers_own(rig, daemon):
    own, others = rig.workload(BUSY), rig.workload(BUSY, user=OTHER)
    pids = {row.get("pid") for row in json_rows(daemon)}
    assert own.pid in pids and others.pid not in pids and None not in pids
    assert "only what you may count" in daemon.cpcctl("top", "-n", "1", "-I", "10").stdout


def test_it_has_ipc_where_there_is_a_pmu(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    table = daemon.cpcctl("top", "-n", "1", "-I", "100", check=True).stdout
    assert re.search(r"PID +%CPU +IPC .*\n +~?[\d.]+ +~?1\.[3-6]\d .*\(total\)", table), table


def test_a_reader_may_leave(daemon):
    process = daemon.spawn("cpcctl", "top", "-I", "10", "-e", "cs")
    assert process.read_line().startswith("cpcctl top")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, "")


class Screen:
    """top on a pseudo-terminal."""

    def __init__(self, rig, daemon):
        self.master, self.slave = pty.openpty()
        rig.callback(os.close, self.master)
        rig.callback(os.close, self.slave)
        self.settings, self.output = termios.tcgetattr(self.slave), ""
        self.resize(100, 20)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        control = {"preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY), "env": {"TERM": "xterm"}}
        self.process = daemon.spawn("cpcctl", "top", "-I", "20", **streams, **control)
        self.expect(r"\(total\)")

    def resize(self, width, height):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def expect(self, pattern, keys=b""):
        def seen():
            while select.select([self.master], [], [], 0)[0]:
                self.output += os.read(self.master, 65536).decode(errors="replace")
            return re.search(pattern, self.output)

        os.write(self.master, keys)
        match = wait_until(seen, pattern)
        self.output = self.output[match.end():]

    def expect_restored(self, keys=b""):
        self.expect(re.escape(LEAVE_SCREEN), keys)
        assert termios.tcgetattr(self.slave) == self.settings


@pytest.fixture(name="screen")
def open_screen(rig):
    daemon = rig.daemon(ALLOW_ALL)
    screen = Screen(rig, daemon)
    screen.daemon = daemon
    return screen


def test_keys_and_resizing(screen):
    screen.expect("by thread.*TID", b"t")
    screen.expect("by cgroup", b"c")
    screen.expect(r"\x1b\[0;1;4m *(IPC|SWITCH/s)", b"\x1b[C")
    screen.expect(r"\(held\)", b" ")
    screen.resize(30, 50)
    screen.expect(r"\x1b\[50;1Hq quit[^\x1b]{24}\x1b")
    screen.expect_restored(b"\x1a")
    wait_until(lambda: os.waitpid(screen.process.pid, os.WUNTRACED | os.WNOHANG)[0], "it to stop")
    screen.process.send_signal(signal.SIGCONT)
    screen.expect("by cgroup")
    screen.expect_restored(b"q")
    assert screen.process.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_restores_the_terminal(screen, number):
    screen.process.send_signal(number)
    screen.expect_restored()


def test_losing_the_daemon_restores_the_terminal_before_it_says_so(screen):
    screen.daemon.kill()
    screen.expect_restored()
    screen.expect("cpcctl: ")
    assert screen.process.wait() == 1
