"""What a daemon makes of modifiers and of raw codes with mode bits."""

import json

import pytest
from rig import ALLOW_ALL, allow

SEVEN = ",".join(f"cpu/event=0xc0,cmask={n}/" for n in range(7))


def coverages(daemon, spec, *target):
    done = daemon.cpcctl("stat", "--dry-run", "--json", "-e", spec, *target)
    return [json.loads(line)["coverage"] for line in (done.stdout + done.stderr).splitlines() if line.startswith("{")]


@pytest.mark.root
@pytest.mark.parametrize("target", [["-a"], ["--", "true"]])
def test_a_weak_group_is_parted_only_if_it_does_not_fit(rig, target):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    refused = daemon.cpcctl("stat", "-e", f"{{{SEVEN}}}:W,{{{SEVEN}}}", "--dry-run", *target, check=False)
    assert refused.returncode == 125 and "make the group smaller" in refused.stderr
    assert coverages(daemon, f"{{{SEVEN}}}:W", *target) == coverages(daemon, SEVEN, *target)
    apart = coverages(daemon, "r1c1,r2c1,r3c1,r4c1,r1c2,r2c2,r3c2,r4c2", *target)
    together = coverages(daemon, "{r1c1,r2c1,r3c1,r4c1},{r1c2,r2c2,r3c2,r4c2}", *target)
    assert coverages(daemon, "{r1c1,r2c1,r3c1,r4c1}:W,{r1c2,r2c2,r3c2,r4c2}:W", *target) == together != apart


@pytest.mark.root
def test_a_set_of_many_weak_groups_counts(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    rows = daemon.stat("-a", "-e", ",".join([f"{{page-faults:W,{SEVEN}}}"] * 32), "--timeout", "50")
    assert len(rows) == 256


@pytest.mark.root
def test_the_kernel_bit_of_a_raw_code_takes_the_grant(rig):
    daemon = rig.daemon(allow("own-tasks apportioned"), model=rig.model("zen3"))
    assert [row["mode"] for row in daemon.stat("-e", "r5300c0,r5100c0", "--", "true")] == ["user", "user"]
    for spec in "r5200c0", "instructions:k=1", "instructions:Dk":
        refused = daemon.cpcctl("stat", "-e", spec, "--", "true", check=False)
        assert refused.returncode == 125 and "'kernel' grant" in refused.stderr
