"""Each grant against each kind of target and event."""

import pytest
from checks import refused
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, ROOT, Refused, allow, pb

pytestmark = pytest.mark.root

GRANTS = ["own-tasks", "own-cgroups", "kernel", "cpus", "any-task", "apportioned", "direct"]

# The grants of which one is needed for a target. A refusal names the first.
TARGETS = {
    "own thread": ["own-tasks", "any-task"],
    "own process": ["own-tasks", "any-task"],
    "own undumpable process": ["any-task"],
    "own process with another gid": ["any-task"],
    "own process with a capability": ["any-task"],
    "own process with another user's thread": ["any-task"],
    "another user's thread": ["any-task"],
    "another user's process": ["any-task"],
    "root's process": ["any-task"],
    "own cgroup": ["own-cgroups", "any-task"],
    "another user's cgroup": ["any-task"],
    "one CPU": ["cpus"],
    "all CPUs": ["cpus"],
}


def make_target(rig, name):
    """Gives the fields of a Bind."""
    with_capability = ["setpriv", f"--reuid={NOBODY.uid}", f"--regid={NOBODY.gid}", "--clear-groups"]
    with_capability += ["--inh-caps=+chown", "--ambient-caps=+chown"]
    mixed = f"background [ become {OTHER.uid} wait sleep 1 600000000 ] become {NOBODY.uid} sleep 1 600000000"
    return {
        "own thread": lambda: {"thread": rig.workload("threads 1 [ serve ]").tid},
        "own process": lambda: {"process": rig.workload().pid},
        "own undumpable process": lambda: {"process": rig.workload("undumpable serve").pid},
        "own process with another gid": lambda: {"process": rig.workload(user=NOBODY._replace(gid=1)).pid},
        "own process with a capability": lambda: {"process": rig.workload(user=ROOT, prefix=with_capability).pid},
        "own process with another user's thread": lambda: {"process": rig.workload(mixed, user=ROOT).pid},
        "another user's thread": lambda: {"thread": rig.workload("threads 1 [ serve ]", user=OTHER).tid},
        "another user's process": lambda: {"process": rig.workload(user=OTHER).pid},
        "root's process": lambda: {"process": rig.workload(user=ROOT).pid},
        "own cgroup": lambda: {"cgroup": rig.cgroup(NOBODY).stat().st_ino},
        "another user's cgroup": lambda: {"cgroup": rig.cgroup(OTHER).stat().st_ino},
        "one CPU": lambda: {"cpus": CPUS[:1]},
        "all CPUs": lambda: {"cpus": []},
    }[name]()


@pytest.fixture(scope="module", params=["perf", "msr"])
def daemon(request, module_rig):
    return module_rig.daemon(model=module_rig.model("skylake") if request.param == "msr" else None)


@pytest.mark.parametrize("target", TARGETS)
def test_each_grant_against_a_target(rig, daemon, target):
    fields, client = make_target(rig, target), daemon.connect(NOBODY)
    if "cgroup" in fields:
        rig.require_perf_cgroups()
    event = "instructions" if daemon.model else "page-faults"
    alone, all_but = [{grant} for grant in GRANTS], [set(GRANTS) - {grant} for grant in GRANTS]
    for grants in [set(), *alone, *all_but, set(GRANTS) - set(TARGETS[target])]:
        daemon.reload(allow(" ".join(grants)))
        for mode, dry_run in [("u", False), ("k", False), ("u", True)]:
            needs = [TARGETS[target]]
            needs += [["kernel"]] if mode == "k" else []
            needs += [["apportioned"]] if daemon.model and "cpus" not in fields else []
            missing = [choices[0] for choices in needs if grants.isdisjoint(choices)]
            try:
                bound = client.bind(f"{event}:{mode}", dry_run=dry_run, disabled=True, **fields)
            except Refused as refusal:
                assert refusal.code == pb.DENIED and any(grant in refusal.text for grant in missing), (grants, refusal)
            else:
                assert not missing, f"mode {mode} was allowed with only {grants}"
                if not dry_run:
                    client.release(bound)


@pytest.mark.parametrize("breakdown", ["BY_THREAD", "BY_PROCESS", "BY_CGROUP"])
def test_a_breakdown_of_cpus_names_no_other_users_task(rig, breakdown):
    rig.require_bpf()
    client = rig.daemon(allow("own-tasks cpus")).connect(NOBODY)
    stranger = rig.workload("name stranger serve", user=OTHER)
    try:
        bound = client.bind("page-faults:u", cpus=[], breakdown=pb.Breakdown.Value(breakdown))
    except Refused as refusal:
        assert refusal.code == pb.DENIED and "any-task" in refusal.text
    else:
        stranger.do("pages 1000")
        rows = [row for row in client.sample(bound).rows if not row.rest]
        assert rows == [] if breakdown == "BY_CGROUP" else stranger.pid not in [row.id for row in rows]


def test_status_shows_other_users_bindings_only_with_any_task(start_daemon):
    daemon = start_daemon(allow("own-tasks cpus"))
    stranger, client = daemon.connect(OTHER), daemon.connect(NOBODY)
    stranger.bind("branch-misses:u" if daemon.model else "page-faults:u", cpus=[])
    status = client.status()
    assert not status.holders and not any(pic.event or pic.bindings for pic in status.pics)
    daemon.reload(allow("own-tasks cpus any-task"))
    status = client.status()
    assert [holder.uid for holder in status.holders] == [OTHER.uid]
    assert not daemon.model or any(pic.event for pic in status.pics)


def test_descriptors_and_signals_go_only_to_the_caller_itself(rig):
    client, stranger = rig.daemon(ALLOW_ALL).connect(NOBODY, features=["direct"]), rig.workload(user=OTHER)
    for target in [{"thread": stranger.pid}, {"cpus": []}]:
        assert not client.bind("page-faults:u", direct=True, **target).direct and not client.fds
    with refused(pb.DENIED):
        client.bind("page-faults:u", thread=stranger.pid, overflow=pb.Overflow(period=1, signal=9))
    stranger.do("pages 10")


def raw_forms(code):
    config = pb.Attribute(name="config", value=code)
    mode = pb.MODE_USER
    return [pb.Request(event=f"r{code:x}", mode=mode), pb.Request(pmu="cpu", attributes=[config], mode=mode)]


def test_the_any_thread_bit_needs_cpus_however_it_is_spelled(rig):
    daemon = rig.daemon(allow("own-tasks apportioned kernel"), model=rig.model("skylake"))
    client, any_thread = daemon.connect(NOBODY), pb.Attribute(name="any", value=1)
    requests = [*raw_forms(0x20003C), pb.Request(event="cycles", attributes=[any_thread])]
    for request in requests:
        with refused(pb.ATTR_REQUIRES_PRIVILEGE, "cpus"):
            client.bind([request], thread=client.peer.pid)
    daemon.reload(ALLOW_ALL)
    assert client.bind(requests, cpus=CPUS[:1]).binding


@pytest.mark.parametrize("processor", ["zen3", "skylake"])
def test_a_raw_code_cannot_set_the_interrupt_or_kernel_bit(rig, processor):
    kernel_bit, interrupt_bit = 1 << 17, 1 << 20
    model = rig.model(processor)
    client = rig.daemon(allow("cpus"), model=model).connect(NOBODY)
    client.bind(raw_forms(0xC4), cpus=CPUS[:1])
    # These bits are dropped. The kernel bit alone, with no other mode, asks for kernel mode.
    client.bind([*raw_forms(interrupt_bit | 0xC4), *raw_forms(kernel_bit | 0xC4)], cpus=CPUS[:1])
    client.bind("r5300c4", cpus=CPUS[:1])
    for request in [pb.Request(event=f"r{kernel_bit | 0xC2:x}"), *raw_forms(1 << 63 | 0xC2)]:
        with pytest.raises(Refused):
            client.bind([request], cpus=CPUS[:1])
    assert [pic.select & (kernel_bit | interrupt_bit) for pic in model.running()] == [0]


@pytest.mark.parametrize("pmu", ["kprobe", "uprobe", "breakpoint", "tracepoint"])
def test_probes_are_not_for_root_either(daemon, pmu):
    client = daemon.connect()
    assert pmu not in [each.name for each in client.describe().pmus]
    with pytest.raises(Refused):
        client.bind([pb.Request(pmu=pmu, attributes=[pb.Attribute(name="config", value=1)])], cpus=[])
