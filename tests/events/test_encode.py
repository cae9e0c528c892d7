"""cpcctl encode, and the tables in `cpcctl list` and in the daemon."""

import json
import os
import shutil

import pytest
from machines import *
from rig import ALLOW_ALL


@pytest.fixture(scope="module")
def tables(module_rig, test_data):
    """A copy that every user can read."""
    return shutil.copytree(test_data / "pmu-events", module_rig.home / "tables", copy_function=shutil.copyfile)


def encode(rig, processor, *arguments):
    return rig.run("cpcctl", "encode", "--cpuid", processor, *arguments, check=False)


def test_json_is_as_documented(rig):
    done = encode(rig, ZEN3, "--json", "cpu/event=0x18e,umask=0x18/u")
    line = '{"event":"cpu/event=0x18e,umask=0x18/u","pmu":"core","config":"0x10000188e",'
    line += '"extra":null,"pics":[0,1,2,3,4,5]}\n'
    assert (done.returncode, done.stdout, done.stderr) == (0, line, "")


@pytest.mark.parametrize(
    "processor, event, expected",
    [
        (SKYLAKE_X, "frontend_retired.l1i_miss", [{"config": "0x1c6", "extra": "0x12", "pics": [0, 1, 2, 3]}]),
        (SKYLAKE_X, "ref-cycles", [{"config": "0x300", "pics": [], "fixed_pics": [2]}]),
        (SKYLAKE_X, "unc_m_cas_count.rd", [{"pmu": "uncore_imc", "config": "0x304"}]),
        (ALDER_LAKE, "baclears.any", [{"pmu": "cpu_core", "config": "0x160"}, {"pmu": "cpu_atom", "config": "0x1e6"}]),
        (ZEN3, "dram_channel_data_controller_4", [{"pmu": "amd_df", "config": "0x100003807"}]),
        (NEOVERSE_N1, "cycles,l2d_cache", [{"pmu": "core", "config": "0x11"}, {"config": "0x16"}]),
        (POWER9, "pm_run_inst_cmpl", [{"pmu": "core", "config": "0x400fa"}]),
    ],
)
def test_json_with_tables(rig, tables, processor, event, expected):
    done = encode(rig, processor, "--event-tables", tables, "--json", event)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(lines) == len(expected) and all(line == line | part for line, part in zip(lines, expected)), lines


def test_text_explains_the_fields(rig):
    lines = [" ".join(line.split()) for line in encode(rig, K8, "FR_retired_uops/cmask=2,inv/u").stdout.splitlines()]
    assert {"config 0x28000c1", "event 0xc1 bits 0-7 event code"} <= set(lines)
    assert {"PICs 0-3", "mode user", "source built-in"} <= set(lines)
    assert any(line.startswith("cmask 0x2 bits 24-31 count the cycles") for line in lines)


def test_a_refused_event_does_not_hide_the_others(rig):
    done = encode(rig, ZEN3, "--json", "cycels", "instructions")
    assert done.returncode == 1 and "did you mean 'cycles'" in done.stderr
    assert json.loads(done.stdout)["config"] == "0xc0"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["zen3", "cycles"], "not a processor id"),
        ([ZEN3], "name an event"),
        ([ZEN3, "--event-tables", "absent", "cycles"], "not a directory"),
        ([ZEN3, "--jsno", "cycles"], "--jsno is not an option"),
    ],
)
def test_misuse(rig, arguments, words):
    done = encode(rig, *arguments)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_this_machine_needs_no_id(rig):
    if os.uname().machine != "x86_64" and not os.path.exists("/sys/devices/system/cpu/cpu0/regs/identification"):
        pytest.skip("this processor does not say what it is")
    done = rig.run("cpcctl", "encode", "--json", "page-faults", check=True)
    assert json.loads(done.stdout)["config"] == "0x2"


def test_a_listing_describes_events_and_metrics(rig, tables):
    done = rig.run("cpcctl", "list", "--json", "--cpuid", SKYLAKE_X, "--event-tables", tables)
    entries = [json.loads(line) for line in done.stdout.splitlines()]
    by_name = {entry.get("event") or entry["metric"]: entry for entry in entries}
    assert len({(entry.get("event"), entry.get("metric")) for entry in entries}) == len(entries)
    miss = by_name["l2_rqsts.miss"]
    assert (miss["source"], miss["topic"], miss["period"]) == ("table", "cache", 200003) and "L2" in miss["brief"]
    sources = [by_name[name]["source"] for name in ("cycles", "PAPI_tot_ins", "ipc", "cpi")]
    assert sources == ["built-in", "alias", "built-in", "table"]
    assert "PEBS" in by_name["mem_trans_retired.load_latency_gt_4"]["unavailable"]
    assert "TopdownL1" in by_name["tma_retiring"]["groups"]


def test_the_daemon_reads_its_tables_once(rig, tables):
    large = shutil.ignore_patterns("*lake*", "sapphire*")
    copy = shutil.copytree(tables / "x86", rig.directory() / "x86", ignore=large)
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"), event_tables=copy.parent)
    daemon.connect().describe()  # It waits for the tables.
    copy.rename(copy.with_name("gone"))
    (row,) = daemon.stat("-C", "0", "-e", "EX_RET_BRN", "--timeout", "20")
    assert row["count"] > 0
