"""What the tests of `cpcctl compare` share."""

import json
import re
import shlex

from rig import SOURCE_DIR

WITHIN, OVER, UNDECIDED, FAILED = 0, 1, 2, 125


def side(rig, steps):
    return shlex.join(map(str, rig.command(steps)))


def rows_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_refused(result, *words):
    assert (result.returncode, result.stdout) == (FAILED, ""), result.stderr
    assert [word for word in words if word not in result.stderr] == [], result.stderr


def recipe():
    """The script of the CI job in the guide."""
    guide = (SOURCE_DIR / "docs/compare.md").read_text()
    return re.search(r"`compare.sh` is:.*?```sh\n(.*?)```", guide, re.DOTALL)[1]


def reading(count):
    return count if isinstance(count, dict) else {"state": "exact", "count": count, "low": count, "high": count}


def saved_run(counts, event="instructions", mode="user", **heading):
    """A document with a run for each count. A list of pairs in place of a count gives each region's."""

    def run(parts):
        parts = parts if isinstance(parts, list) else [(None, parts)]
        parts = [{"region": name, "calls": 1, "elapsed_ns": 1000, "readings": [reading(n)]} for name, n in parts]
        return {"exit_status": 0, "parts": parts}

    return {
        "format": "cpcd-saved-run",
        "version": 1,
        "processor": "AuthenticAMD-25-1-1",
        "kernel": "6.1.0",
        "backend": "perf",
        "target": "command",
        "command": ["benchmark"],
        "events": event,
        "by_region": isinstance(counts[0], list),
        "columns": [{"event": event, "canonical": event, "scale": 1, "mode": mode}],
        "runs": [run(count) for count in counts],
        **heading,
    }


def compare_saved(rig, documents, *options, **more):
    """With no daemon."""
    names = [f"{letter}.json" for letter in "abcd"[: len(documents)]]
    for name, document in zip(names, documents):
        (rig.home / name).write_text(document if isinstance(document, str) else json.dumps(document))
    return rig.run("cpcctl", "compare", *options, *(f"@{name}" for name in names), **more)
