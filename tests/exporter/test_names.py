"""Cgroup trees as the runtimes lay them out: their labels, their discovery, and their names in top."""

import pytest
from rig import ALLOW_ALL, ROOT
from scraping import Exporter, make_children, touch_pages

pytestmark = pytest.mark.root

ID = "0ba8ac17e4e7" + "5c" * 26
STATIC_UID = "71a7c1f0d5b94e3a8c6e2f4d9b0a1c3e"
SLURM = "system.slice/slurmstepd.scope"


def uid(number, dash="-"):
    return dash.join([f"2ca4a15{number:x}", "3599", "498d", "bb9d", "4446693fa3ea"])


def pod_trees():
    """Each QoS class under both cgroup drivers, with a container of containerd and one of CRI-O."""
    pods = [
        (f"kubepods.slice/kubepods-pod{uid(0, '_')}.slice", uid(0), "guaranteed"),
        (f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid(1, '_')}.slice", uid(1), "burstable"),
        (f"kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{uid(2, '_')}.slice", uid(2), "besteffort"),
        (f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{STATIC_UID}.slice", STATIC_UID, "burstable"),
        (f"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{uid(3, '_')}.slice", uid(3), "guaranteed"),
        (f"kubepods/pod{uid(4)}", uid(4), "guaranteed"),
        (f"kubepods/burstable/pod{uid(5)}", uid(5), "burstable"),
        (f"kubelet/kubepods/besteffort/pod{uid(6)}", uid(6), "besteffort"),
    ]
    for path, pod_uid, qos in pods:
        pod, suffix = {"pod_uid": pod_uid, "qos": qos}, ".scope" if path.endswith(".slice") else ""
        yield path, {"kind": "pod", **pod}
        for name in (f"cri-containerd-{ID}.scope" if suffix else ID), f"crio-{ID}{suffix}":
            yield f"{path}/{name}", {"kind": "container", "container_id": ID, **pod}
        yield f"{path}/crio-conmon-{ID}{suffix}", {"kind": "other", **pod}


ROOTLESS = "user.slice/user-1000.slice/user@1000.service"
CONTAINERS = [
    f"system.slice/docker-{ID}.scope",
    f"docker/{ID}",
    f"machine.slice/libpod-{ID}.scope",
    f"libpod_parent/libpod-{ID}",
    f"{ROOTLESS}/user.slice/libpod-{ID}.scope",
]
UNITS = [
    "init.scope",
    "system.slice/db.service",
    "system.slice/system-getty.slice/getty@tty1.service",
    "system.slice/my\\x2dapp.service",
    "user.slice/user-1000.slice/session-3.scope",
    f"machine.slice/libpod-conmon-{ID}.scope",
    f"system.slice/docker-{ID[:12]}.scope",
]
JOBS = {f"{SLURM}/job_123": "123", "system.slice/n1_slurmstepd.scope/job_7": "7", f"{SLURM}/sEKNKTV3WPV500": None}
ALIKE = [
    f"pod{uid(7)}",
    f"kubepods/pod{uid(7)[:-1]}",
    f"kubepods/pod{uid(7)}x",
    "kubepods/podcast",
    f"kubepods/other/pod{uid(7)}",
    f"mykubepods/pod{uid(7)}",
    f"kubepods.slice/kubepods-pod{uid(7)}.slice",
    f"kubepods.slice/notkubepods-pod{uid(7, '_')}.slice",
    "kubepods.slice/kubepods-burstable.slice",
    ID,
    f"docker/{ID[:-1]}g",
    "docker/buildkit",
    "job_5",
    "job_5/step_0",
    f"{SLURM}/job_5x",
    f"{SLURM}/system",
    "system.slice/db.services",
    "system.slice/.service",
]
TREE = {
    **dict(pod_trees()),
    **{path: {"kind": "container", "container_id": ID} for path in CONTAINERS},
    f"machine.slice/libpod-{ID}.scope/container": {"kind": "other", "container_id": ID},
    f"system.slice/docker-{ID}.scope/init.scope": {"kind": "other", "container_id": ID},
    **{path: {"kind": "unit"} for path in [*UNITS, SLURM, ROOTLESS]},
    "system.slice/db.service/workers": {"kind": "other"},
    **{path: {"kind": "job", "slurm_job": job or path[-14:]} for path, job in JOBS.items()},
    f"{SLURM}/job_123/step_0": {"kind": "step", "slurm_job": "123", "slurm_step": "0"},
    f"{SLURM}/job_123/step_batch": {"kind": "step", "slurm_job": "123", "slurm_step": "batch"},
    f"{SLURM}/job_123/step_0/user/task_0": {"kind": "other", "slurm_job": "123", "slurm_step": "0"},
    f"{SLURM}/job_123/step_ladder": {"kind": "other", "slurm_job": "123"},
    **{path: {"kind": "other"} for path in ALIKE},
}
PODS = [path for path, labels in TREE.items() if labels["kind"] == "pod"]


@pytest.fixture(scope="module")
def node(module_rig):
    top = module_rig.cgroup()
    make_children(top, *TREE)
    return top, module_rig.daemon(ALLOW_ALL)


def by_path(page, top, name):
    prefix = f"/{top.name}/"
    series = [(found.pop("cgroup"), found, value) for found, value in page.select(name)]
    return {path.removeprefix(prefix): (found, value) for path, found, value in series if path.startswith(prefix)}


def export_every_level(node):
    top, daemon = node
    return Exporter(daemon, "-e", "page-faults:u", *(f"--cgroups=/{top.name}{'/*' * n}" for n in range(1, 8)))


def test_each_cgroup_has_its_labels(node):
    series = by_path(export_every_level(node).scrape(), node[0], "cpcd_cgroup_info")
    found = {path: labels for path, (labels, _) in series.items()}
    units = {path: labels.pop("unit", None) for path, labels in found.items()}
    assert {path: found[path] for path in TREE} == TREE
    assert all(units[path] == path.split("/")[-1] for path in [*UNITS, CONTAINERS[0], PODS[0]])
    assert units["system.slice/db.service/workers"] == "db.service"
    assert units["system.slice/db.services"] is units[f"{SLURM}/job_123"] is units[PODS[-1]] is None


@pytest.mark.parametrize(
    "kinds, expected",
    [
        ("kubernetes", PODS),
        ("slurm", [*JOBS]),
        ("containers", CONTAINERS),
        ("systemd", [*UNITS, SLURM, "system.slice/n1_slurmstepd.scope", ROOTLESS]),
        ("Kubernetes, slurm,systemd containers", [*PODS, *JOBS, *CONTAINERS, *UNITS]),
    ],
)
def test_discovery_finds_each_workload_once(node, kinds, expected):
    top, daemon = node
    page = Exporter(daemon, "-e", "page-faults:u", "--discover", kinds).scrape()
    assert sorted(by_path(page, top, "cpcd_cgroup_events_total")) == sorted(expected)
    assert not by_path(page, top, "cpcd_cgroup_overlap")


def test_without_the_overlaps_nested_matches_sum_to_the_truth(module_rig, node):
    top, exporter = node[0], export_every_level(node)
    leaves = [f"{PODS[1]}/crio-{ID}.scope", f"{SLURM}/job_123/step_0/user/task_0", "system.slice/db.service/workers"]
    for leaf in leaves:
        touch_pages(module_rig, top / leaf, 1000)
    page = exporter.fresh()
    overlaps = by_path(page, top, "cpcd_cgroup_overlap")
    counts = by_path(page, top, "cpcd_cgroup_events_total")
    summed = {path: value for path, (_, value) in counts.items() if value and path not in overlaps}
    assert summed == pytest.approx({PODS[1]: 1000, f"{SLURM}/job_123": 1000, leaves[2]: 1000}, abs=30)


def test_top_shows_short_names(module_rig, node):
    module_rig.require_bpf()
    top, daemon = node
    names = {
        f"{PODS[1]}/crio-{ID}.scope": "pod 2ca4a151/container 0ba8ac17e4e7",
        f"{SLURM}/job_123/step_0/user/task_0": "job 123/step 0/user/task_0",
        "system.slice/db.service/workers": "db.service/workers",
        "kubepods/podcast": f"/{top.name}/kubepods/podcast",
    }
    for path in names:
        workload = module_rig.workload()
        workload.move_to(top / path)
        workload.go("sleep 100000 10000")
    shown = daemon.cpcctl("top", "--by", "cgroup", "-I", "500", "-n", "1", user=ROOT, check=True).stdout
    assert [name for name in names.values() if f" {name}" not in shown] == [], shown
