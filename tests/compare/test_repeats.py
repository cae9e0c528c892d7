"""Many comparisons of real commands: none may go the wrong way."""

import collections

import pytest
from comparing import OVER, UNDECIDED, WITHIN, side

pytestmark = pytest.mark.slow


def statuses(daemon, n_comparisons, limit, *counts):
    arguments = ["compare", "-epage-faults", f"--limit={limit}", *(side(daemon.rig, f"pages {n}") for n in counts)]
    found = collections.Counter(daemon.cpcctl(*arguments).returncode for _ in range(n_comparisons))
    print(dict(found))
    return found


def test_equal_commands_raise_no_alarm(daemon):
    assert set(statuses(daemon, 200, 1, 1500, 1500)) <= {WITHIN, UNDECIDED}


def test_two_percent_more_faults_always_do(rig, daemon):
    # The program's own start takes some too.
    (row,) = daemon.stat("-epage-faults", "--", *rig.command("pages 1500"))
    assert statuses(daemon, 20, 0.2, 1500, 1500 + round(0.02 * row["count"])) == {OVER: 20}
