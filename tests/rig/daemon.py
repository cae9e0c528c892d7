"""The shipped daemon on a private socket."""

import contextlib
import json
import signal
import socket
import subprocess
from pathlib import Path

from . import outcomes
from .processes import NOBODY, PATIENCE, ROOT, assert_no_sanitizer_report, wait_until
from .protocol import Client


def allow(grants):
    """A configuration that gives everyone exactly these grants."""
    return f"[everyone]\nallow = {grants}\n"


ALLOW_ALL = allow("all")
APPORTIONED = allow("own-tasks apportioned")
# A prefix for the daemon, after which it cannot load its BPF program.
WITHOUT_BPF = ("setpriv", "--bounding-set=-bpf,-sys_admin", "--")


class Daemon:
    def __init__(self, rig, config, model, prefix, options, flags):
        self.rig, self.model, self.process = rig, model, None
        self.directory = rig.directory(ROOT)
        self.config_path = self.directory / "cpcd.conf"
        self.log_path = self.directory / "log"
        self.write_config(config)
        flags = {
            "config": self.config_path,
            "socket": self.directory / "cpcd.sock",
            "state_dir": self.directory / "state",
            "backend": "msr" if model else "perf",
            "device_root": model.device_root if model else self.directory / "no-devices",
            "event_tables": self.directory / "no-tables",
            **flags,
        }
        self.socket, self.state_dir, self.backend = Path(flags["socket"]), flags["state_dir"], flags["backend"]
        self.argv = [*prefix, rig.program("cpcd")]
        for name, value in flags.items():
            if value is not None:
                self.argv += ["--" + name.replace("_", "-"), value]
        self._options = {"user": ROOT, **options}

    def write_config(self, config):
        self.config_path.write_bytes(config if isinstance(config, bytes) else config.encode())

    def log(self):
        return self.log_path.read_text(errors="replace")

    def _accepts(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def _launch(self, stderr=None):
        with self.log_path.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log if stderr is None else stderr}
            return self.rig.spawn(*self.argv, **streams, **self._options)

    def start(self, stderr=None):
        """Also starts it again, after stop() or kill(). `stderr` takes the place of the log."""
        process = self._launch(stderr)
        wait_until(lambda: process.poll() is not None or self._accepts(), "the daemon's socket")
        assert process.poll() is None, f"the daemon ended with status {process.returncode}:\n{self.log()}"
        self.process, self.pid = process, process.pid
        self.rig.callback(self.stop)

    def fail_to_start(self):
        """Requires that it gives up, and gives what it said."""
        assert self._launch().wait(PATIENCE) > 0, self.log()
        assert_no_sanitizer_report(self.log())
        return self.log()

    def _end(self, signal_number, expected_status):
        process, self.process = self.process, None
        if process:
            process.send_signal(signal_number)
            status = process.wait(PATIENCE)
            assert_no_sanitizer_report(self.log())
            assert status == expected_status, f"the daemon ended with status {status}:\n{self.log()}"

    def stop(self):
        """Sends SIGTERM, and requires a clean exit."""
        self._end(signal.SIGTERM, 0)

    def kill(self):
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def reload(self, config):
        """Sends SIGHUP, and gives what the daemon then logged."""
        seen = len(self.log())
        self.write_config(config)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log()[seen:].endswith("\n"), "a log line about the reload")
        self.connect().close()  # The event loop answers only when the reload is over.
        return self.log()[seen:]

    def connect(self, user=None, hello=True, features=(), prefix=()):
        """With a `user`, a workload of that user makes the connection, under `prefix`. Else this process does."""
        connection, peer = socket.socket(socket.AF_UNIX), None
        if user is None:
            connection.connect(str(self.socket))
        else:
            fd = connection.fileno()
            peer = self.rig.workload(f"connect {fd} {self.socket} serve", user=user, prefix=prefix, pass_fds=[fd])
        client = Client(connection, peer)
        self.rig.callback(client.close)
        if hello:
            client.hello(*features)
        return client

    def run(self, *argv, env=None, **options):
        return self.rig.run(*argv, env={"CPCD_SOCKET": self.socket, **(env or {})}, **options)

    def spawn(self, *argv, env=None, **options):
        return self.rig.spawn(*argv, env={"CPCD_SOCKET": self.socket, **(env or {})}, **options)

    def cpcctl(self, *arguments, **options):
        return self.run("cpcctl", *arguments, **options)

    def stat(self, *arguments, check=True, **options):
        """The rows of `cpcctl stat --json`."""
        result = self.cpcctl("stat", "--json", *arguments, check=check, **options)
        return [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def criterion(self, program, *arguments, user=NOBODY, **options):
        """Runs a Criterion program. Each of its cases, skipped ones too, appears in the totals of tests/run."""
        env = {"CRITERION_ENABLE_TAP": None, **options.pop("env", {})}
        result = self.run(program, "--tap=-", "--jobs=1", *arguments, user=user, env=env, **options)
        cases = list(outcomes.parse_tap(result.stdout + result.stderr))
        for name, outcome, reason in cases:
            if reason != "test was skipped":  # Left out by --filter, not by cr_skip_test() with a reason.
                outcomes.record(f"{Path(program).name} on {self.backend}: {name}", outcome, reason)
        assert result.returncode == 0 and cases, f"{result.stdout}{result.stderr}\nThe daemon's log:\n{self.log()}"
        return result
