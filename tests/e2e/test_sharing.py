"""Equal requests on a CPU share one of the kernel's counters, whatever groups they come in."""

import itertools
import random

import pytest
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, pb

pytestmark = pytest.mark.root

EVENTS = ["page-faults:u", "minor-faults:u", "page-faults", "minor-faults", "alignment-faults"]


def descriptors(*clients):
    return [quota.used for client in clients for quota in client.describe().quotas if "descriptors" in quota.name]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_request_shares_with_a_group_whichever_comes_or_goes_first(rig, order):
    sets = ["minor-faults", "{page-faults,minor-faults}", "{cpu-migrations,minor-faults}"]
    client, bounds = rig.daemon(ALLOW_ALL).connect(NOBODY), []
    for index in order:
        bounds.append(client.bind(sets[index], cpus=[CPUS[0]]))
    assert client.health().perf_counters == 3
    for bound in bounds:
        client.release(bound)
    assert client.health().perf_counters == 0


def test_who_joins_a_group_pays_for_what_it_adds_until_it_leaves(rig):
    daemon = rig.daemon(ALLOW_ALL)
    first, second = daemon.connect(NOBODY), daemon.connect(OTHER)
    first.bind("page-faults", cpus=[CPUS[0]])
    before = descriptors(first, second)
    bound = second.bind("{minor-faults,page-faults,major-faults}", cpus=[CPUS[0]])
    assert descriptors(first, second) == [before[0], before[1] + 1 + 2]
    second.release(bound)
    assert descriptors(first, second) == before and first.health().perf_counters == 1


def test_whoever_stays_pays_for_what_it_uses_and_no_more(rig):
    daemon = rig.daemon(ALLOW_ALL)
    first, second = daemon.connect(NOBODY), daemon.connect(OTHER)
    before = descriptors(first, second)
    bound = first.bind("{page-faults,minor-faults,major-faults}", cpus=[CPUS[0]])
    second.bind("minor-faults", cpus=[CPUS[0]])
    assert descriptors(first, second) == [before[0] + 1 + 3, before[1] + 1]
    first.release(bound)
    assert descriptors(first, second) == [before[0], before[1] + 1 + 1]


def test_counts_stay_exact_while_others_come_and_go(rig):
    cgroup, dice = rig.cgroup(NOBODY), random.Random(1)
    client, target = rig.daemon(ALLOW_ALL).connect(NOBODY), rig.workload(f"cpu {CPUS[-1]} serve")
    target.move_to(cgroup)
    target.do("pages 100")
    counting = []
    for _ in range(60):
        if len(counting) > dice.randrange(8):
            client.release(counting.pop(dice.randrange(len(counting)))[0])
        else:
            events = dice.sample(EVENTS, dice.randint(1, 3))
            where = dice.choice([{"cpus": [CPUS[-1]]}, {"cgroup": cgroup.stat().st_ino}])
            counting.append((client.bind(f"{{{','.join(events)}}}", **where), events, "cgroup" in where))
        before = [client.counts(bound) for bound, _, _ in counting]
        target.do("pages 200")
        for (bound, events, is_alone), counts in zip(counting, before):
            for event, count, reading in zip(events, counts, client.sample(bound).readings, strict=True):
                truth = 0 if event == "alignment-faults" else 200
                assert reading.state == pb.EXACT or is_alone
                assert reading.count - count >= truth or reading.state != pb.EXACT
                assert reading.count - count <= truth * 1.1 or (truth and not is_alone)
