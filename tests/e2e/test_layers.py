"""Includes point one way: client, rpc, policy, engine, pcbe, proto. No module, a .c file with its .h, is in a ring."""

import graphlib
import re

import pytest
from rig import SOURCE_DIR

# Made by the build.
GENERATED = re.compile(r"build_config\.h|.*\.(pb-c|skel)\.h")

# The headers at the top of daemon/ are for every layer, but for the two that put the layers together.
LEAVES = r"daemon/(?!config\.h|service\.h)[^/]+\.h"

BELOW_ENGINE = [LEAVES, r"pcbe/.*", r"daemon/os/.*"]
ENGINE_CORE = r"daemon/engine/(?!steps\.|engine\.)[^/]+"
ENGINE = [*BELOW_ENGINE, r"daemon/engine/([^/]+|(\w+)/\2\.h)"]
CPCCTL = [r"client/(libcpcd|metrics)/.*", r"client/cpcctl/([^/]+|output/.*)"]


def way(name, stands_on=None):
    """A way to count sees its own insides, the engine's core, and at most the one header of another way."""
    others = [rf"daemon/engine/{stands_on}/{stands_on}\.h"] if stands_on else []
    return rf"daemon/engine/{name}/.*", [*BELOW_ENGINE, ENGINE_CORE, rf"daemon/engine/{name}/.*", *others]


def subcommand(name, *more):
    return rf"client/cpcctl/{name}/.*", [*CPCCTL, rf"client/cpcctl/{name}/.*", *more]


# The first pattern that fits a file says what it may include, beside proto/util/.
RULES = [
    (r"proto/util/.*", [r"proto/refusal\.h"]),
    (r"proto/.*", []),
    (r"pcbe/pmu\.[ch]", [r"pcbe/pmu\.h"]),
    (r"pcbe/(events|models)/.*", [r"pcbe/pmu\.h", r"pcbe/(events|models)/.*"]),
    (r"pcbe/msr/.*", [r"pcbe/(?!perf/|pcbe\.).*"]),
    (r"pcbe/perf/.*", [r"pcbe/(?!msr/|pcbe\.).*"]),
    (r"pcbe/.*", [r"pcbe/.*"]),
    (LEAVES, [LEAVES, r"pcbe/.*"]),
    (r"daemon/os/.*", [LEAVES, r"daemon/os/.*"]),
    way("native"),
    way("bpf", stands_on="native"),
    way("timer"),
    way("pics", stands_on="timer"),
    (ENGINE_CORE, [*BELOW_ENGINE, ENGINE_CORE]),
    (r"daemon/engine/[^/]+", ENGINE),
    (r"daemon/policy/.*", [*BELOW_ENGINE, ENGINE_CORE, r"daemon/policy/.*"]),
    (r"daemon/rpc/calls/.*", [*ENGINE, r"daemon/policy/.*", r"daemon/rpc/(calls/.*|(connection|tables)\.h)"]),
    (r"daemon/rpc/dispatch\.c", [r"daemon/rpc/([^/]+|calls/calls\.h)"]),
    (r"daemon/(rpc/)?[^/]+", [*ENGINE, r"daemon/(policy/|rpc/)?[^/]+"]),
    (r"client/libcpcd/.*", [r"client/libcpcd/.*"]),
    (r"client/libcpc/.*", [r"client/libcpcd?/.*"]),
    (r"client/preload/.*", [r"client/(libcpcd|preload)/.*"]),
    (r"client/metrics/.*", [r"client/metrics/.*"]),
    subcommand("encode", r"pcbe/pmu\.h", r"pcbe/(events|models)/.*"),
    subcommand("illumos", r"client/libcpc/.*"),
    subcommand("stat", r"client/cpcctl/(regions|saved)/.*"),
    subcommand("why", r"client/cpcctl/stat/.*"),
    subcommand("compare", r"client/cpcctl/(saved|stat)/.*"),
    subcommand("exec", r"client/preload/link\.h"),
    *map(subcommand, ["top", "info", "output", "regions", "saved"]),
    subcommand("tables", r"pcbe/events/.*"),
    (r"client/cpcctl/[^/]+", [*CPCCTL, r"client/cpcctl/encode/encode\.h"]),
    (r"client/exporter/.*", [r"client/(libcpcd|exporter)/.*"]),
]


def may_include(file, header):
    allowed = next((allowed for pattern, allowed in RULES if re.fullmatch(pattern, file)), [])
    common = r"proto/util/.*" if file.startswith("proto/util/") else r"proto/.*"
    # must.h ends the program when memory is short.
    if header == "proto/util/must.h" and not re.match(r"proto/util/must|client/(cpcctl|metrics)/", file):
        return False
    return ".." not in header and any(re.fullmatch(pattern, header) for pattern in [common, *allowed])


def includes():
    for top in ["proto", "pcbe", "daemon", "client"]:
        for path in (SOURCE_DIR / top).rglob("*.[ch]"):
            for bracket, header in re.findall(r'^\s*#\s*include\s*([<"])(.*?)[>"]', path.read_text(), re.MULTILINE):
                if (SOURCE_DIR / header).exists() or (bracket == '"' and not GENERATED.fullmatch(header)):
                    yield str(path.relative_to(SOURCE_DIR)), header


def find_ring(pairs):
    modules = graphlib.TopologicalSorter()
    for file, header in pairs:
        if file[:-2] != header[:-2]:
            modules.add(file[:-2], header[:-2])
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_includes_point_one_way():
    found = list(includes())
    assert found
    assert [f"{file} includes {header}" for file, header in found if not may_include(file, header)] == []


def test_no_module_is_in_a_ring():
    assert find_ring(includes()) is None
    assert find_ring([*includes(), ("daemon/rpc/connection.c", "daemon/rpc/server.h")])


@pytest.mark.parametrize(
    "file, header",
    [
        ("daemon/engine/pics/bank.c", "daemon/policy/grants.h"),
        ("daemon/engine/pics/bank.c", "daemon/engine/../rpc/server.h"),
        ("daemon/engine/pics/bank.c", "daemon/engine/timer/timeline.h"),
        ("daemon/engine/timer/tracker.c", "daemon/engine/pics/pics.h"),
        ("daemon/engine/native/arbiter.c", "daemon/engine/bpf/bpf.h"),
        ("daemon/engine/bpf/collector.c", "daemon/engine/native/shared_group.h"),
        ("daemon/engine/steps.c", "daemon/engine/native/arbiter.h"),
        ("daemon/engine/binding.c", "daemon/engine/native/native.h"),
        ("daemon/rpc/calls/status.c", "daemon/engine/pics/bank.h"),
        ("daemon/rpc/connection.c", "daemon/rpc/calls/calls.h"),
        ("daemon/log.h", "daemon/rpc/server.h"),
        ("pcbe/perf/perf.c", "daemon/log.h"),
        ("proto/util/support.c", "proto/tally.h"),
        ("client/libcpcd/buf.c", "proto/util/must.h"),
        ("client/metrics/formulas.c", "client/libcpcd/cpcd.h"),
        ("client/cpcctl/top/top.c", "client/cpcctl/stat/target.h"),
        ("client/cpcctl/stat/stat.c", "pcbe/pmu.h"),
        ("client/cpcctl/encode/encode.c", "pcbe/msr/msr.h"),
    ],
)
def test_the_rules_catch_an_include_that_points_back(file, header):
    assert not may_include(file, header)
