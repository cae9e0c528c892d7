"""Lines of perf stat that need a PMU, and `why`, judged by Debian's perf. tests/cpcctl has those that need none."""

import re

import pytest
from machine import GRANTS, RATES
from rig.side_by_side import assert_same_rows

# Long enough for the programs' different starts to be far below 1%.
WORK = "probe loop 60000000"
TWELVE = ",".join(f"r{code:x}" for code in [0x108, 0x208, 0x408, 0x808, 0x1008, 0x2008, 0x149, 0x249, 0x449, 0x849,
                                            0x1049, 0x2049])

pytestmark = pytest.mark.profiles("skylake")


@pytest.fixture(autouse=True, scope="module")
def daemon(guest):
    guest.start_daemon(GRANTS)
    guest.run("probe loop 2")  # To read it from the host is work in kernel mode.


def run_both(guest, line):
    return guest.run(f"cpcctl stat --keep-going -x ';' {line}", "nobody"), guest.run(f"perf stat -x ';' {line}")


@pytest.mark.parametrize("options", [
    "-e cycles:u,instructions:uD,branches:H,branch-misses:u",
    "-e r5300c0,r53003c",
    "-e \"cpu/event=0xc4,umask=0,period=400009,name='BR_INST_RETIRED.ALL_BRANCHES'/\"",
    "-e '{cycles,instructions}:S,{branches,branch-misses}:Wu'",
    "--all-user -r 2 -e cycles,instructions",
    "-a --per-core -e cycles:u,instructions:u",
])
def test_the_same_counts(guest, options):
    assert assert_same_rows(*run_both(guest, f"{options} {WORK}")) > 0


def test_the_default_set(guest):
    """The kernel's part of the counts varies by about a million instructions."""
    assert assert_same_rows(*run_both(guest, "probe loop 400000000")) == 5


@pytest.mark.parametrize("options", ["-d", "-ddd", "--timeout 100 -a -e cycles"])
def test_the_same_columns_where_events_take_turns(guest, options):
    assert_same_rows(*run_both(guest, f"{options} {'' if '-a' in options else WORK}"), steady=False)


def last_values(output):
    return [float(value) if value else None for value in output.strip().splitlines()[-1].split(";")]


@pytest.mark.parametrize("options", ["--metric-only", "--metric-only -e cycles,instructions,branches,branch-misses"])
def test_the_same_ratios(guest, options):
    ours, perfs = map(last_values, run_both(guest, f"{options} {WORK}"))
    assert ours == pytest.approx(perfs, rel=0.01) and 0.5 in perfs


def test_passes_give_what_perf_counts_apart(guest):
    rows = guest.rows(f"cpcctl stat --json --passes --all-user -e instructions,{TWELVE} {WORK}", "nobody")
    assert {row["state"] for row in rows} == {"exact"} and {row["pass"] for row in rows} == {1, 2, 3}
    assert rows[0]["count"] == pytest.approx(60e6 * RATES["instructions"], rel=0.01)
    (count,) = re.findall(r"^(\d+),", guest.run(f"perf stat -x, -e {rows[-1]['event']}:u {WORK}"), re.M)
    assert rows[-1]["count"] == pytest.approx(int(count), rel=0.001)
