"""Holds what `cpcctl stat -x ';'` prints against what `perf stat` prints for the same line."""

import csv
import re

import pytest

NUMBER = re.compile(r"-?[\d.]+%?")
# Their counts differ from run to run under either program.
UNSTEADY = re.compile(r"clock|_time$|^(cs|context-switches|cpu-migrations|migrations)\b")


def _rows(output):
    lines = [line for line in output.splitlines() if ";" in line and not line.startswith(("#", "cpcctl:"))]
    return [[field.strip() for field in row] for row in csv.reader(lines, delimiter=";")]


def _place_of_count(row):
    """The unit follows it, and then the label."""
    return next(i for i, field in enumerate(row) if row[i + 1] in ("", "msec", "ns") and field)


def assert_same_rows(ours, perfs, steady=True):
    """The same columns and labels; and, if the line's work is steady, counts within 1%. Gives how many were held."""
    ours, perfs = _rows(ours), _rows(perfs)
    assert len(ours) == len(perfs)
    n_held = 0
    for our, perf in zip(ours, perfs):
        place = _place_of_count(perf)
        is_steady = steady and not UNSTEADY.search(perf[place + 2])
        # So perf writes a time of 0, or the count of a target that happened not to run.
        if not is_steady and perf[place] == "<not counted>" and NUMBER.fullmatch(our[place]):
            perf[place] = "0"
        # The last two are a rate or ratio, which cpcctl gives for more events.
        assert ["N" if NUMBER.fullmatch(field) else field for field in our[:-2]] == [
            "N" if NUMBER.fullmatch(field) else field for field in perf[:-2]], (our, perf)
        if is_steady and NUMBER.fullmatch(perf[place]):
            assert float(our[place]) == pytest.approx(float(perf[place]), rel=0.01, abs=20), (our, perf)
            n_held += 1
    return n_held
