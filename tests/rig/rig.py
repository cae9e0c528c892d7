"""The owner of all that a test starts or makes."""

import contextlib
import functools
import os
import shutil
import time
from pathlib import Path

import pytest

from . import stage
from .daemon import Daemon
from .processes import IS_ROOT, NOBODY, OTHER, PATIENCE, ROOT, Process, Workload, as_user, wait_until

CPUS = sorted(os.sched_getaffinity(0))


@functools.cache
def _perf_error(event_type, config):
    return Process(["workload", "try-perf", event_type, config], ROOT).finish().stderr.strip()


@functools.cache
def _can_make_bpf_map():
    return Process(["workload", "try-bpf"], ROOT).finish().returncode == 0


def _remove_cgroup(directory):
    def removed():
        with contextlib.suppress(OSError):
            for child, _, _ in os.walk(directory, topdown=False):
                os.rmdir(child)
        return not directory.exists()

    wait_until(removed, f"{directory} to become empty")


class Rig(contextlib.ExitStack):
    """On exit it undoes everything in reverse order. callback() and enter_context() add to that."""

    program = staticmethod(stage.program)

    def __init__(self):
        super().__init__()
        self._cgroups = self.enter_context(contextlib.ExitStack())  # These go last, when their processes are gone.
        self.home = self.directory()

    def directory(self, user=NOBODY):
        """A new directory that `user` owns and everyone can read."""
        directory = stage.public_directory()
        self.callback(shutil.rmtree, directory)
        if IS_ROOT:
            os.chown(directory, *as_user(user)[:2])
        return directory

    def spawn(self, *argv, kind=Process, env=None, **options):
        # No test may find its way to a daemon that is installed on this machine.
        env = {"CPCD_SOCKET": self.home / "no-daemon.sock", **(env or {})}
        process = kind(argv, env=env, **{"cwd": self.home, **options})
        self.callback(process.close)
        return process

    def run(self, *argv, check=False, input=None, timeout=PATIENCE, **options):
        result = self.spawn(*argv, **options).finish(input, timeout)
        assert not check or result.returncode == 0, f"{argv} ended with status {result.returncode}:\n{result.stderr}"
        return result

    def set_id_copy(self, program, mode=0o4755):
        """It lends the ids of OTHER, who owns nothing, and only NOBODY can reach it."""
        directory = self.directory(NOBODY)
        directory.chmod(0o700)
        if os.statvfs(directory).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
            pytest.skip("set-id programs have no effect in the temporary directory")
        copy = Path(shutil.copy(shutil.which(self.program(program)), directory))
        os.chown(copy, OTHER.uid, OTHER.gid)
        copy.chmod(mode)
        return copy

    def command(self, steps):
        """The command line of a workload."""
        return [self.program("workload"), *steps.split()]

    def workload(self, steps="serve", prefix=(), **options):
        """Starts a workload, and returns when it first rests."""
        workload = self.spawn(*prefix, *self.command(steps), kind=Workload, **options)
        workload.settle()
        return workload

    def require_perf(self):
        if error := _perf_error(1, 0):
            pytest.skip(f"this user cannot count software events here ({error})")

    def require_pmu(self):
        if error := _perf_error(0, 1):
            pytest.skip(f"this machine has no PMU that this user can count on ({error})")

    def require_paranoia(self, *levels):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) not in levels:
            pytest.skip(f"perf_event_paranoid is none of {levels}")

    def require_no_pmu(self):
        if not _perf_error(0, 1):
            pytest.skip("this machine has a PMU")

    def require_bpf(self):
        if not list(stage.BUILD_DIR.glob("pcbe/perf/*.bpf.o")):
            pytest.skip("built without BPF")
        if not IS_ROOT or not os.path.exists("/sys/kernel/btf/vmlinux") or not _can_make_bpf_map():
            pytest.skip("the kernel has no BTF, or denies BPF to this user")

    def require_perf_cgroups(self):
        if "perf_event" in Path("/proc/self/cgroup").read_text():
            pytest.skip("a version 1 mount has the perf_event controller")

    def model(self, processor="zen3", cpus=None, **options):
        from register_model import RegisterModel

        if reason := RegisterModel.unavailable(stage.BUILD_DIR):
            pytest.skip(reason)
        return self.enter_context(RegisterModel(stage.BUILD_DIR, processor, cpus=cpus, **options))

    def daemon(self, config="", model=None, start=True, prefix=(), options=None, **flags):
        """`flags` are the daemon's, and None leaves one out. `prefix` is a wrapper that execs.

        `options` go to spawn().
        """
        self.require_perf()
        daemon = Daemon(self, config, model, prefix, options or {}, flags)
        if start:
            daemon.start()
        return daemon

    def cgroup(self, user=ROOT):
        """The directory of a new version 2 cgroup. It is removed with all cgroups below it."""
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        roots = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup2" and os.access(mount[1], os.W_OK)]
        if not roots:
            pytest.skip("this user cannot make version 2 cgroups here")
        directory = roots[0] / f"cpcd-test-{os.getpid()}-{time.monotonic_ns()}"
        directory.mkdir()
        self._cgroups.callback(_remove_cgroup, directory)
        if IS_ROOT:
            os.chown(directory, *as_user(user)[:2])
        return directory

    def cgroup_namespace(self, directory):
        """A prefix that runs root's program in that cgroup, with nothing but that cgroup mounted, as in a container."""
        enter = ["sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"', directory]
        mount = ["sh", "-c", 'mount -t cgroup2 none /sys/fs/cgroup && exec "$@"', "sh"]
        prefix = [*enter, "unshare", "--cgroup", "--mount", *mount]
        if self.run(*prefix, "true", user=ROOT).returncode != 0:
            pytest.skip("cannot make a cgroup namespace here")
        return prefix
