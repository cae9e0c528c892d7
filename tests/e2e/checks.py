"""Assertions and probes that the files of this directory share."""

import contextlib
import os
from pathlib import Path

import pytest
from rig import Refused, pb, wait_until

# The faults that a workload takes for its own code, stack and threads, beyond the pages that it is told to touch.
SLACK = 300


def fault_event(daemon):
    """The event that counts user-mode page faults on the daemon's own back end."""
    if not daemon.model:
        return "page-faults:u"
    if not daemon.model.sees_faults(daemon.model.cpus[0]):
        pytest.skip("the register model may not watch this machine's page faults")
    return daemon.model.fault_event + ":u"


def assert_faults(daemon, sample, pages, slack=SLACK):
    """A task's count on perf is exact. On msr it is apportioned, and must be as near as its own error says."""
    (reading,) = sample.readings
    if daemon.backend == "perf" or reading.state == pb.EXACT:
        assert reading.state == pb.EXACT and not reading.cause
        assert pages <= reading.low == reading.count == reading.high <= pages + slack
        return
    assert reading.state == pb.ESTIMATED and reading.low <= min(reading.count, pages + slack)
    # A neighbour can hardly fault faster than the workload, so it has little to add to the workload's share.
    assert reading.count <= 1.5 * pages + slack
    if reading.cause == pb.CAUSE_LOST_RECORDS:  # Some kernels leave a few switches unreported.
        return
    assert not reading.cause and not reading.unbounded and reading.high >= max(pages, reading.count)
    assert abs(reading.count - pages) <= slack + 5 * reading.variance**0.5


@contextlib.contextmanager
def refused(code, *words):
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    for word in words:
        assert word in caught.value.text


def ended(client, bound):
    """The first sample that says that counting has ended."""
    return wait_until(lambda: (sample := client.sample(bound)).ended and sample, "the binding to end")


def assert_serves(daemon, user=None):
    """A new client gets a true count."""
    client, target = daemon.connect(user), daemon.rig.workload(**({} if user is None else {"user": user}))
    bound = client.bind("page-faults:u", thread=target.pid)
    target.do("pages 500")
    assert 500 <= client.counts(bound)[0] <= 500 + SLACK
    client.close()


def thread_ids(pid):
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


def is_sanitized(process):
    return "san.so" in Path(f"/proc/{process.pid}/maps").read_text()
