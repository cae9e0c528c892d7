"""Regions with known instructions, for an ordinary user."""

import pytest
from machine import GRANTS, RATES

FOUR = ",".join(f"{event}:u" for event in RATES)
ROUND = 128

# The instructions of a pair of markers, and of the program that calls them as it reads its steps.
DIRECT_SLACK = 2000
ASKING_SLACK = 20_000


def count_regions(guest, spec, steps):
    rows = guest.rows(f"cpcctl stat --regions --json -e {spec} -- /build/tests/regions/marked {steps}", "nobody")
    regions = {}
    for row in rows:
        regions.setdefault(row.get("region"), []).append(row)
    return regions


@pytest.mark.parametrize("grants, slack", [(GRANTS, DIRECT_SLACK), ("", ASKING_SLACK)], ids=["direct", "asking"])
def test_nested_regions_on_eight_threads(guest, grants, slack):
    guest.start_daemon(grants)
    steps = "threads 8 [ repeat 10 [ begin outer rounds 20000 begin inner rounds 10000 end inner end outer ] ]"
    regions = count_regions(guest, FOUR, steps)
    for name, n_rounds, n_pairs in [("outer", 30_000, 2), ("inner", 10_000, 1)]:
        for row, rate in zip(regions[name], RATES.values(), strict=True):
            assert (row["calls"], row["state"]) == (80, "exact")
            assert 0 <= row["count"] / rate / 80 - n_rounds * ROUND <= n_pairs * slack


def test_the_whole_command_gives_way_to_its_regions(guest):
    guest.start_daemon(GRANTS)
    steps, filling = "begin a rounds 200000 end a", ",".join(["branches:u"] * guest.profile.n_general)
    for spec, names in [("branches:u", {None, "a"}), (filling, {"a"})]:
        regions = count_regions(guest, spec, steps)
        assert set(regions) == names and {row["state"] for rows in regions.values() for row in rows} == {"exact"}


@pytest.mark.profiles("zen3")
def test_events_that_take_turns_keep_their_bounds_and_each_regions_rate(guest):
    """One region spends nearly all its time in the kernel, which the events leave out."""
    guest.start_daemon(GRANTS)
    steps = "repeat 600 [ begin busy rounds 2000 end busy begin idle pages 50 end idle ]"
    exact, turns = (count_regions(guest, ",".join(["branches:u"] * n), steps) for n in [1, 12])
    for row in turns["busy"]:
        truth = exact["busy"][0]["count"]
        assert (row["state"], row["high"]) == ("estimated", None) and row["low"] < truth
        assert row["count"] == pytest.approx(truth, rel=0.1)
    assert all(row["count"] / row["enabled_ns"] < 0.1 * RATES["branches"] for row in turns["idle"])
