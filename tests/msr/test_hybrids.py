"""A thread that moves between core types. The modelled event follows each CPU's real page faults."""

import pytest
from msr_checks import request
from rig import CPUS, pb
from test_apportioning import WORK_CPU, Scene, keep_others_out, was_followed

pytestmark = pytest.mark.root


@pytest.fixture
def scene(rig):
    return Scene(rig, "alderlake", efficient_cpus=[WORK_CPU])


def bind_each_type(scene, target):
    keep_others_out(target)
    events = [request(scene.model.fault_config, pmu, pb.MODE_USER) for pmu in ("cpu_core", "cpu_atom")]
    return scene.client.bind(events, thread=target.tid)


def test_each_core_type_reads_its_own_count(scene):
    target = scene.workload()
    bound = bind_each_type(scene, target)
    target.do(f"pages 30000 spin 50 cpu {CPUS[0]} pages 10000 spin 50")
    core, atom = scene.client.sample(bound).readings
    assert was_followed(core) and was_followed(atom)
    assert (core.count, atom.count) == pytest.approx((10_000, 30_000), rel=0.1)


def test_a_core_type_that_was_never_visited_reads_an_exact_zero(scene):
    target = scene.workload()
    bound = bind_each_type(scene, target)
    target.do("pages 1000")
    core, _ = scene.client.sample(bound).readings
    assert (core.state, core.count) == (pb.EXACT, 0)
