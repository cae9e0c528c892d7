"""Runs a command under cpcctl exec, where the system call itself is denied."""

import shutil

import pytest
from rig import allow

DIRECT = allow("own-tasks direct")
PRELOAD = "client/preload/libcpcd-preload.so"


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def denied(rig, *command):
    return [*rig.command("deny-perf exec"), shutil.which(rig.program(command[0])), *command[1:]]


def under_exec(rig, *command, options=()):
    return denied(rig, "cpcctl", "exec", *options, "--", *command)


def perf_counts(text):
    """From the output of perf stat -x,"""
    rows = (line.split(",") for line in text.splitlines())
    return {row[2]: float(row[0]) for row in rows if len(row) > 2 and row[0][:1].isdigit()}
