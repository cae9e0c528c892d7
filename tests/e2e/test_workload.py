"""The workload is the yardstick of the other tests, so it is checked against the kernel's own accounting."""

import os
import signal

import pytest


def usage(rig, steps):
    process = rig.spawn(*rig.command(steps))
    _, process.returncode, used = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return used


@pytest.mark.parametrize("steps", ["pages 5000", "threads 50 [ pages 100 ]", "forks 2 [ repeat 5 [ pages 500 ] ]"])
def test_a_page_is_a_fault(rig, steps):
    assert 4800 <= usage(rig, steps).ru_minflt - usage(rig, "").ru_minflt <= 5300


def test_it_takes_steps_while_it_runs(rig):
    workload = rig.workload()
    assert workload.tid == workload.pid
    assert workload.do("threads 1 [ serve ]") != workload.pid
    assert workload.do("leave") == workload.pid
    workload.go("signal 11")
    assert workload.finish().returncode == -signal.SIGSEGV
