"""PMUs that come and go while the daemon runs. Each is a folder that passes the software PMU off under its name."""

import shutil

import pytest
from rig import ALLOW_ALL, CPUS, ROOT, allow

pytestmark = pytest.mark.root

PAGE_FAULTS = 2
N_PAGES = 5000


@pytest.fixture
def devices(rig):
    return rig.directory(ROOT)


@pytest.fixture
def daemon(rig, devices, start_daemon):
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys/bus/event_source/devices && exec "$@"', devices]
    if rig.run(*prefix, "true", user=ROOT).returncode != 0:
        pytest.skip("cannot make a mount namespace here")
    return start_daemon(ALLOW_ALL, prefix=prefix)


def add_pmu(devices, name, **files):
    files = {"type": 1, "format/event": "config:0-7", "events/touched": f"event={PAGE_FAULTS}", **files}
    for path, text in files.items():
        (devices / name / path).parent.mkdir(parents=True, exist_ok=True)
        (devices / name / path).write_text(f"{text}\n")


def stat(rig, event, *target):
    return ["-e", event, *target, "--", *rig.command(f"cpu {CPUS[0]} pages {N_PAGES}")]


def refusal(daemon, arguments):
    result = daemon.cpcctl("stat", *arguments)
    assert result.returncode == 125, result.stderr
    return result.stderr


def test_a_pmu_is_counted_from_when_it_appears_until_it_goes(rig, devices, daemon):
    arguments = stat(rig, "hisi_sccl1_l3c0/touched/", "-a")
    assert "no hisi_sccl1_l3c0 PMU" in refusal(daemon, arguments)
    add_pmu(devices, "hisi_sccl1_l3c0", cpumask=CPUS[0])
    shared, faults = daemon.stat("-e", "page-faults", *stat(rig, "hisi_sccl1_l3c0/touched/", "-C", CPUS[0]))[::-1]
    assert (shared["state"], shared["mode"]) == ("exact", "all")
    assert N_PAGES <= shared["count"] == pytest.approx(faults["count"], rel=0.2)
    assert "count CPUs" in refusal(daemon, stat(rig, "touched"))
    shutil.rmtree(devices / "hisi_sccl1_l3c0")
    assert "no hisi_sccl1_l3c0 PMU" in refusal(daemon, arguments)


def test_list_and_info_look_again(devices, daemon):
    client = daemon.connect()
    assert not client.events("touched")
    add_pmu(devices, "amd_iommu_0", cpumask=CPUS[0])
    (event,) = client.events("touched")
    assert (event.name, event.cpus_only, event.unavailable) == ("amd_iommu/touched/", True, "")
    add_pmu(devices, "cpum_cf")
    add_pmu(devices, "cpum_sf")
    names = {pmu.name for pmu in client.describe().pmus}
    assert {"amd_iommu_0", "cpum_cf"} <= names and "cpum_sf" not in names


def test_a_type_that_has_passed_to_another_pmu_is_not_opened(rig, devices, daemon):
    add_pmu(devices, "reloaded", cpumask=CPUS[0], type=99999)
    assert "kernel cannot count it" in refusal(daemon, stat(rig, "reloaded/touched/", "-a"))
    add_pmu(devices, "reloaded", cpumask=CPUS[0])
    assert daemon.stat(*stat(rig, "reloaded/touched/", "-a"))[0]["count"] >= N_PAGES


def test_a_pmu_of_unknown_scope_takes_the_cpus_grant_even_for_a_task(rig, devices, daemon):
    add_pmu(devices, "cpum_cf")
    (row,) = daemon.stat(*stat(rig, "cpum_cf/touched/"))
    assert N_PAGES <= row["count"] <= N_PAGES + 1000
    daemon.reload(allow("own-tasks kernel apportioned"))
    assert "'cpus' grant" in refusal(daemon, stat(rig, "cpum_cf/touched/"))
    assert "touched" not in daemon.cpcctl("list", "--names", "--available", "touched").stdout


def test_a_box_sees_only_its_own_cpus(rig, devices, daemon):
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    add_pmu(devices, "arm_dsu_0", cpumask=CPUS[0], associated_cpus=CPUS[0])
    assert daemon.stat(*stat(rig, "arm_dsu_0/touched/", "-a"))[0]["count"] >= N_PAGES
    assert "none of" in refusal(daemon, stat(rig, "arm_dsu_0/touched/", "-C", CPUS[1]))
    add_pmu(devices, "arm_dsu_1", cpumask=CPUS[1], associated_cpus=CPUS[1])
    idle, busy, both = (daemon.stat(*stat(rig, "arm_dsu/touched/", *target))[0]
                        for target in (["-C", CPUS[1]], ["-C", CPUS[0]], ["-a"]))
    assert {busy["state"], idle["state"], both["state"]} == {"exact"}
    assert min(busy["count"], both["count"]) >= N_PAGES
