"""Starts, controls, questions and stops the register model. README.md describes the model."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

FIRST_FIXED = 32
BANKS = ("core", "l3", "fabric")
MODES = {"user": 1, "kernel": 2, "all": 3}
OPERATIONS = ("open", "read", "write")
HEALTHS = ("counts", "frozen", "deaf", "slow")
INTEL_WITH_FIXED_PICS = ("skylake", "icelake", "graniterapids", "alderlake", "meteorlake", "pantherlake", "novalake",
                         "unknown")

Pic = namedtuple("Pic", "cpu bank index select value counting foreign")
Write = namedtuple("Write", "cpu address value error")


def online_cpus():
    ranges = [part.split("-") for part in Path("/sys/devices/system/cpu/online").read_text().split(",")]
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


def _program(build_dir):
    return Path(build_dir) / "tests" / "model" / "register-model"


class RegisterModel:
    """A mounted model, for the length of a `with` block. Leaving the block fails if a write was careless.

    cpus: the CPU numbers; by default this machine's.
    watchdog: True for the PIC that the kernel's lock-up detector usually holds, or the number of a PIC.
    width: the bits in a counter, on Intel's architectural layout.
    efficient_cpus: a hybrid's E-cores; by default the second half of `cpus`.
    virtual: CPUID shows a hypervisor.
    """

    def __init__(self, build_dir, processor, cpus=None, *, watchdog=False, width=None, efficient_cpus=None,
                 cpus_per_l3=None, cpus_per_package=None, virtual=False):
        self.processor = processor
        self.cpus = sorted(online_cpus() if cpus is None else cpus)
        self.efficient_cpus = self.cpus[len(self.cpus) // 2:] if efficient_cpus is None else efficient_cpus
        if watchdog is True:
            watchdog = FIRST_FIXED + 1 if processor in INTEL_WITH_FIXED_PICS else 0
        self.watchdog_pic = None if watchdog is False else watchdog
        self.fault_config = 0x02 if processor.startswith("p5") else 0x45
        self.fault_event = f"r{self.fault_config:x}"
        options = {
            "cpus": ",".join(map(str, self.cpus)),
            "efficient-cpus": ",".join(map(str, self.efficient_cpus)),
            "width": width,
            "cpus-per-l3": cpus_per_l3,
            "cpus-per-package": cpus_per_package,
        }
        self._command = [_program(build_dir), *(f"--{name}={value}" for name, value in options.items() if value)]
        self._command += ["--virtual"] if virtual else []
        self.device_root = self.pid = self._process = self._socket = self._answers = self._stderr = None

    @staticmethod
    def unavailable(build_dir):
        """Why the model cannot run here, or None."""
        if not _program(build_dir).exists():
            return "the register model was not built: it needs libfuse3"
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            return "the register model needs access to /dev/fuse"
        if not shutil.which("fusermount3"):
            return "the register model needs fusermount3"
        return None

    def __enter__(self):
        self.device_root = Path(tempfile.mkdtemp(prefix="cpcd-model-"))
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(60)
        self._answers = self._socket.makefile("r")
        self._stderr = tempfile.TemporaryFile("w+")
        # In a session of its own, the model outlives a signal to the test's group, sees the hang-up, and cleans up.
        with theirs:
            self._process = subprocess.Popen([*self._command, self.processor, self.device_root], stdin=theirs,
                                             stdout=theirs, stderr=self._stderr, start_new_session=True)
        self.pid = self._process.pid
        try:
            self.take_complaints()  # The first answer comes once it is mounted.
            if self.watchdog_pic is not None:
                for cpu in self.cpus:
                    self.seize(cpu, self.watchdog_pic)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *exception):
        try:
            complaints = self.take_complaints()
        finally:
            status = self._stop()
        assert not complaints, "careless writes:\n" + "\n".join(complaints)
        assert status == 0, f"the register model ended with status {status}"

    def _stop(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._answers.close()
        self._socket.close()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
        if self._process.wait() != 0:
            subprocess.run(["fusermount3", "-uzq", self.device_root], check=False)
            shutil.rmtree(self.device_root, ignore_errors=True)
            self._stderr.seek(0)
            sys.stderr.write(self._stderr.read())
        self._stderr.close()
        return self._process.returncode

    def _ask(self, *words):
        command = " ".join(map(str, words))
        try:
            self._socket.sendall(command.encode() + b"\n")
            line = self._answers.readline()
        except ConnectionError:
            line = ""
        if not line:
            raise RuntimeError("the register model has ended; its standard error says why")
        answer = json.loads(line)
        if "error" in answer:
            raise ValueError(f"{command}: {answer['error']}")
        return answer

    def _each(self, cpu):
        return self.cpus if cpu is None else [cpu]

    # Questions. An event is given by `config`: its select value without the mode, interrupt and enable bits.

    def _truth(self, config, mode, cpu, extra, bank):
        return self._ask("truth", self.cpus[0] if cpu is None else cpu, BANKS.index(bank), MODES[mode], config, extra)

    def rate(self, config, mode="all", cpu=None, extra=0, bank="core"):
        """Events per nanosecond on one CPU."""
        return self._truth(config, mode, cpu, extra, bank)["per_us"] / 1000

    def set_rate(self, config, per_us):
        """Chooses a core event's rate, a multiple of 8. Do it once, before anything counts the event."""
        self._ask("rate", config, per_us)

    def truth(self, config, mode="all", cpu=None, extra=0, bank="core"):
        """Events on one CPU since the model started, whether or not a PIC counted them."""
        return self._truth(config, mode, cpu, extra, bank)["total"]

    def sees_faults(self, cpu):
        """Whether `fault_event` advances: the CPU must be real, and the model allowed to watch all of it."""
        return self._ask("cpu", cpu)["sees_faults"]

    def register(self, cpu, address):
        return self._ask("register", cpu, address)["value"]

    def pics(self, cpu=None):
        """Every PIC. A shared one is listed for each CPU that sees it."""
        return [Pic(each, BANKS[bank], *rest) for each in self._each(cpu)
                for bank, *rest in self._ask("cpu", each)["pics"]]

    def running(self, cpu=None):
        """The PICs that the driver has left counting or enabled."""
        return [pic for pic in self.pics(cpu) if not pic.foreign and (pic.counting or self._enabled(pic))]

    def _enabled(self, pic):
        if self.processor == "p6":  # The enable bit of select 0 may be there for PIC 1 alone.
            return pic.select & 0x30000
        return pic.select & (0x3 if pic.index >= FIRST_FIXED else 1 << 22)

    def read_count(self, cpu=None):
        return sum(self._ask("cpu", each)["reads"] for each in self._each(cpu))

    def write_count(self):
        return self._ask("writes", 2**63)["total"]

    def writes(self, since=0):
        """The write log, from an earlier `write_count()` on."""
        answer = self._ask("writes", since)
        assert since + len(answer["writes"]) == answer["total"], "the write log is full"
        return [Write(*entry) for entry in answer["writes"]]

    def take_complaints(self):
        """The careless writes so far, which then no longer fail the block."""
        return self._ask("complaints")["complaints"]

    # Faults. With no `cpu`, they strike all CPUs.

    def seize(self, cpu, pic):
        """Someone else programs this core PIC, whoever had it."""
        self._ask("seize", cpu, pic)

    def vacate(self, cpu, pic):
        self._ask("vacate", cpu, pic)

    def visit(self, cpu, pic):
        """Seizes and vacates at one stroke, as the kernel seems to when a task that it counts has had a turn."""
        self._ask("visit", cpu, pic)

    def set_global_control(self, cpu, value):
        self._ask("global", cpu, value)

    def fail(self, operation, error, cpu=None):
        """Makes each "open", "read" or "write" of the msr device fail with this errno; 0 mends it."""
        for each in self._each(cpu):
            self._ask("error", each, OPERATIONS.index(operation), error)

    def set_health(self, health):
        """"counts"; "frozen": registers keep their values; "deaf": all read 0; "slow": by a factor of 10,000."""
        self._ask("health", HEALTHS.index(health))

    def set_online(self, cpu, online):
        self._ask("online", cpu, int(online))

    def set_delay(self, seconds, cpu=None):
        """Each register access takes this long."""
        for each in self._each(cpu):
            self._ask("delay", each, round(seconds * 1e9))

    def hold_writes_after(self, count):
        """Lets `count` more writes through. A writer then blocks, even if killed, until `drop_held_writes()`."""
        self._ask("hold", count)

    def wait_for_held_write(self, timeout=30):
        deadline = time.monotonic() + timeout
        while not self._ask("holding")["holding"]:
            assert time.monotonic() < deadline, "no write came"
            time.sleep(0.001)

    def drop_held_writes(self):
        self._ask("drop")
