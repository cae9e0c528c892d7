"""The outcome of each test case, in the dialect of TAP that Criterion prints and tests/run counts."""

import re

SANITIZER_REPORT = re.compile(r"^==\d+==\s*ERROR: \w+Sanitizer|^SUMMARY: \w+Sanitizer|: runtime error: ", re.MULTILINE)

_TAP_LINE = re.compile(r"^(not ok|ok) (?:\d+ )?- (.*?)(?: +# SKIP *(.*))?$", re.MULTILINE)

_recorded = {}


def parse_tap(text):
    """Yields (name, outcome, reason for a skip)."""
    for line in _TAP_LINE.finditer(text):
        verdict, name, reason = line.groups()
        outcome = "failed" if verdict == "not ok" else "passed" if reason is None else "skipped"
        yield name.strip(), outcome, reason or ""


def record(name, outcome, reason=""):
    _recorded[name] = outcome, " ".join(reason.split())


def recorded_as_tap():
    forms = {"passed": "ok - {}", "failed": "not ok - {}", "skipped": "ok - {} # SKIP {}"}
    return [forms[outcome].format(name, reason) for name, (outcome, reason) in _recorded.items()]
