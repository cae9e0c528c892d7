"""A QEMU guest without a network, driven through its console."""

import json
import os
import re
import select
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from archive import fetch, host
from rig.stage import BUILD_DIR, SHORT_NAMES

HERE = Path(__file__).parent

# Seconds. The lifetime ends a guest even if the test that started it has been killed.
STEP_TIME = int(os.environ.get("CPCD_TEST_STEP_TIME", 240))
LIFETIME = STEP_TIME * 7.5

X86_QEMU = ("qemu-system-x86_64", "-cpu", "EPYC")
X86_MODULES = (
    *("virtio", "virtio_ring", "virtio_pci", "virtio_pci_legacy_dev", "virtio_pci_modern_dev"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay", "msr", "cpuid"),
)

ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\n",
}

AGENT_UNIT = """\
[Unit]
Wants=basic.target systemd-journald.service
After=basic.target systemd-journald.service
[Service]
ExecStart=/agent
StandardInput=tty
TTYPath=/dev/ttyS0
"""


def populate(root, files):
    """`files` maps a path to its text, to a Path to copy, or to None for a directory."""
    for name, content in files.items():
        path = root / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, path)
        elif content is not None:
            path.write_text(content)


class Guest:
    def __init__(self, qemu, kernel, root, arguments):
        """`root` is the directory that becomes the initramfs."""
        populate(root, {"agent": HERE / "agent", "proc": None, "sys": None, "dev": None, "run": None})
        initramfs = root.with_suffix(".cpio")
        host("sh", "-c", 'find . | cpio --quiet -o -H newc -R 0:0 >"$0"', initramfs, cwd=root)
        # With a thread for each CPU, QEMU 7.2 now and then hangs when the kernel patches itself, as for a tracepoint.
        argv = ["timeout", str(LIFETIME), *qemu, "-accel", "tcg,thread=single"]
        argv += ["-nic", "none", "-display", "none", "-monitor", "none"]
        argv += ["-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", initramfs]
        argv += ["-append", f"{arguments} quiet loglevel=1 panic=-1"]
        self._shown = None
        self._qemu = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def __enter__(self):
        try:
            self._read_until(r"\n@@ready\n")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._qemu.terminate()
        self._qemu.communicate()

    def _read_until(self, pattern):
        deadline, seen = time.monotonic() + STEP_TIME, b""
        while not (match := re.search(pattern, text := seen.decode(errors="replace"), re.DOTALL)):
            ready = select.select([self._qemu.stdout], [], [], max(0, deadline - time.monotonic()))[0]
            if not ready or not (chunk := os.read(self._qemu.stdout.fileno(), 65536)):
                self._qemu.terminate()
                pytest.fail(f"the guest {'ended' if ready else 'hangs'}; its console:\n{text}")
            seen += chunk
        return match

    def attempt(self, command, user=None):
        """Runs one line of shell. Gives its status, and its output and errors as one text."""
        assert self._qemu.poll() is None, "the guest has ended"
        line = f"exec busybox su {user} -c {shlex.quote('PATH=/usr/local/bin:$PATH; ' + command)}" if user else command
        self._qemu.stdin.write(line.encode() + b"\n")
        self._qemu.stdin.flush()
        output, status = self._read_until(r"\n@@output\n(.*)\n@@status (\d+)\n").groups()
        if (command, output) != self._shown:
            print(f"{user or 'root'}$ {command}\n{output}")
        self._shown = command, output
        return int(status), output

    def run(self, command, user=None):
        status, output = self.attempt(command, user)
        assert status == 0, f"{command} ended with status {status}:\n{output}"
        return output

    def wait_for(self, command):
        """Repeats a command until it succeeds."""
        deadline = time.monotonic() + STEP_TIME / 4
        while (result := self.attempt(command))[0] != 0:
            assert time.monotonic() < deadline, f"{command} keeps failing:\n{result[1]}"
            time.sleep(0.2)
        return result[1]

    def write(self, path, text):
        self.run(f"printf '%s\\n' {shlex.join(text.splitlines())} >{path}")

    def rows(self, command, user=None):
        """The JSON objects that a command prints, one to a line."""
        return [json.loads(line) for line in self.run(command, user).splitlines() if line.startswith("{")]

    def count_loops(self, way, spec, short, long, user):
        """The probe's counts for a short loop and for a long one. Each is the lesser of two runs, since the vDSO's
        clock, which a sample reads, takes more instructions during one kernel tick of each second."""
        rows = self.rows(f"probe {way} {spec} 2 {short} {long} {short} {long}", user)
        assert all(row["exact"] and row["direct"] == (way == "direct") for row in rows)
        size = len(rows) // 5
        _warm_up, *runs = (rows[i:][:size] for i in range(0, len(rows), size))
        counts = [[row["count"] for row in run] for run in runs]
        return min(counts[::2]), min(counts[1::2])

    def unit_property(self, name, unit="cpcd.service"):
        return self.run(f"systemctl show --value -p {name} {unit}").strip()

    def start_daemon(self, config=""):
        """Replaces the daemon of a guest that has no systemd."""
        self.run("if [ -e /run/pid ]; then kill $(cat /run/pid); while [ -e /run/pid ]; do sleep 0.1; done; fi")
        self.write("/run/cpcd.conf", config)
        self.run("(cpcd --config /run/cpcd.conf & echo $! >/run/pid; wait; rm /run/pid) >/run/cpcd.log 2>&1 &")
        self.wait_for("cpcctl status || { cat /run/cpcd.log; false; }")


def require_x86():
    if os.uname().machine != "x86_64":
        pytest.skip("the x86-64 guest borrows /usr from an x86-64 build machine")


def x86_guest(directory, files, cpus, arguments="", qemu=X86_QEMU, shares=None, modules=(), memory_mib=768):
    """It has the build machine's /usr. `files` are added to its root, and each of `shares` is mounted there."""
    require_x86()
    debian, root = fetch("amd64", ("busybox-static",), X86_MODULES + modules), directory / "root"
    shutil.copytree(debian / "lib/modules", root / "lib/modules")
    (release,) = os.listdir(root / "lib/modules")
    host("/sbin/depmod", "--basedir", root, release)
    populate(root, {"init": HERE / "init-x86", "bin/busybox": next(debian.glob("**/bin/busybox"))})
    populate(root / "guest", {**ACCOUNTS, **files})
    qemu = [*qemu, *f"-smp {cpus} -m {memory_mib} -vga none".split()]
    for name, path in {"usr": "/usr", **(shares or {})}.items():
        qemu += ["-virtfs", f"local,path={path},mount_tag={name},security_model=none,readonly=on,multidevs=remap"]
    arguments += f' shares="{" ".join(shares)}"' if shares else ""
    return Guest(qemu, debian / "vmlinuz", root, f"console=ttyS0 mitigations=off init_on_alloc=0 {arguments}")


def systemd_guest(directory, files, cpus=1, **options):
    """An x86-64 guest with systemd as PID 1, which has started only the journal. It has the rig's workload."""
    files = {"etc/systemd/system/agent.service": AGENT_UNIT, "etc/machine-id": f"{1:032x}\n", **files}
    files |= {"etc/fstab": "", "var/lib/dpkg/status": "", "usr/local/bin/workload": BUILD_DIR / SHORT_NAMES["workload"]}
    # Nothing that the build machine happens to have installed may start: an empty unit or generator is a masked one.
    for wanted in Path("/usr/lib/systemd/system").glob("*.target.wants/*"):
        if "journald" not in wanted.name and wanted.suffix != ".target":
            files.setdefault(f"etc/systemd/system/{wanted.name}", "")
    for generator in Path("/usr/lib/systemd/system-generators").iterdir():
        files[f"etc/systemd/system-generators/{generator.name}"] = ""
    return x86_guest(directory, files, cpus, "systemd.unit=agent.service systemd.show_status=0", **options)
