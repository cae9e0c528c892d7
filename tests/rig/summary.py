"""Ends tests/run: shows each failure and each skip, and counts the cases.

usage: summary.py MESON_TESTLOG_JSON [GUESTS_OUTPUT GUESTS_EXIT_STATUS]
"""

import collections
import json
import sys
from pathlib import Path

from outcomes import SANITIZER_REPORT, parse_tap

SKIP_STATUS = 77


def cases_of(name, output, status):
    """A program that prints no line for each case is one case. A bad end is a failure, whatever the lines said."""
    cases = [(f"{name}: {case}", outcome, reason) for case, outcome, reason in parse_tap(output)]
    if status not in (0, SKIP_STATUS) or SANITIZER_REPORT.search(output):
        if all(outcome != "failed" for _, outcome, _ in cases):
            cases.append((name, "failed", ""))
    elif not cases:
        last_line = (output.strip().splitlines() or ["no reason given"])[-1]
        cases.append((name, "skipped", last_line) if status == SKIP_STATUS else (name, "passed", ""))
    return cases


def meson_cases(log):
    for line in log.read_text().splitlines():
        test = json.loads(line)
        name = test["name"].split(" / ")[-1]
        output = test.get("stdout", "") + test.get("stderr", "")
        cases = cases_of(name, output, {"OK": 0, "SKIP": SKIP_STATUS}.get(test["result"], 1))
        if any(outcome == "failed" for _, outcome, _ in cases):
            print(f"\n---- {name}: {test['result']}")
            print(*(text for text in output.splitlines() if not text.startswith("ok - ")), sep="\n")
        yield from cases


def main(meson_log, guests_output=None, guests_status=None):
    cases = list(meson_cases(Path(meson_log))) if Path(meson_log).exists() else []
    if not cases:
        cases.append(("meson ran no test", "failed", ""))
    if guests_output:
        cases += cases_of("guests", Path(guests_output).read_text(errors="replace"), int(guests_status))

    skipped = collections.defaultdict(list)
    for name, outcome, reason in cases:
        if outcome == "skipped":
            skipped[reason].append(name)
    for reason, names in sorted(skipped.items()):
        print(f"skipped: {reason}", *names, sep="\n    ")
    for name, outcome, _ in cases:
        if outcome == "failed":
            print(f"FAILED: {name}")
    totals = collections.Counter(outcome for _, outcome, _ in cases)
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
