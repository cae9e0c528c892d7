"""The top-down shares of `why` and `stat --topdown`, with no tables, against those of Debian's perf."""

import re

import pytest

WORK = "probe loop 300000000"


@pytest.mark.profiles("icelake")
def test_the_shares_are_those_of_perf(guest):
    guest.start_daemon()
    output = guest.run(f"perf stat -x, -M TopdownL1 {WORK}")
    perfs = {name.replace("_", "-"): float(share) for share, name in re.findall(r"([\d.]+),% +tma_(\w+)", output)}
    rows = guest.rows(f"cpcctl why --json -- {WORK}", "nobody")
    assert {row["node"]: 100 * row["share"] for row in rows if row["parent"] == "pipeline"} == pytest.approx(
        perfs, abs=0.1)
    assert {row["parent"] for row in rows} == {None, "time", "pipeline", "retiring"} and len(perfs) == 4
    assert [row["node"] for row in rows if row.get("largest")][:2] == ["user", "retiring"]
    titles, values = guest.run("cpcctl stat -x, --topdown probe loop 20000000", "nobody").split("\n")[:2]
    assert {title.replace(" ", "-"): float(value) for title, value in zip(titles.split(","), values.split(","))
            if title} == pytest.approx(perfs, abs=0.1)


@pytest.mark.profiles("zen3")
def test_a_processor_without_top_down_says_so_and_gives_figures(guest):
    guest.start_daemon()
    table = " ".join(guest.run(f"cpcctl why -- {WORK}", "nobody").split())
    assert "Left out topdown" in table and "branch-mpki" in table and "without top-down shares" in table
