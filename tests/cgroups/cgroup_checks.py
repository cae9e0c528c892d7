"""What the tests of cgroups and breakdowns share."""

import time
from pathlib import Path

import pytest
from rig import ALLOW_ALL, WITHOUT_BPF, wait_until


def daemon_with(rig, method, config=ALLOW_ALL):
    """A daemon that counts cgroups by `method`, and the spec of an event that follows user-mode page faults."""
    model = rig.model("zen3") if method == "timer" else None
    daemon = rig.daemon(config, model=model, prefix=WITHOUT_BPF if method == "kernel" else ())
    found = daemon.connect().describe()
    if found.cgroup_method != method:
        pytest.skip(f"no '{method}' method here: " + "; ".join(n.cause for n in found.notes if n.topic == "no-bpf"))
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
