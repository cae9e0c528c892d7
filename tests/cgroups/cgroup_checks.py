"""What the tests of cgroups and breakdowns share."""

import time
from pathlib import Path

from rig import ALLOW_ALL, WITHOUT_BPF, wait_until


def daemon_with(rig, method, config=ALLOW_ALL):
    """A daemon that counts cgroups by `method`, and the spec of an event that follows user-mode page faults."""
    (rig.require_bpf if method == "bpf" else rig.require_perf_cgroups)()
    model = rig.model("zen3") if method == "timer" else None
    daemon = rig.daemon(config, model=model, prefix=WITHOUT_BPF if method == "kernel" else ())
    found = daemon.connect().describe()
    assert found.cgroup_method == method, found.notes
    return daemon, f"{model.fault_event}:u" if model else "page-faults:u"


def cgroup_id(directory):
    return directory.stat().st_ino


def child_of(directory, name):
    (directory / name).mkdir()
    return directory / name


def let_rest(*workloads):
    """Until each is asleep, with nothing of its children left on a CPU."""
    for workload in workloads:
        wait_until(lambda: Path(f"/proc/{workload.pid}/wchan").read_text() != "0", "the workload to sleep")
    time.sleep(0.05)
