"""Includes point one way: client, rpc, policy, engine, pcbe, proto."""

import re

import pytest
from rig import SOURCE_DIR

# Made by the build.
GENERATED = re.compile(r"build_config\.h|.*\.(pb-c|skel)\.h")

# The headers at the top of daemon/ are for every layer, but for the two that put the layers together.
LEAVES = r"daemon/(?!config\.h|service\.h)[^/]+\.h"

# The first pattern that fits a file says what it may include, beside proto/.
RULES = [
    (r"proto/.*", []),
    (r"pcbe/pmu\.[ch]", [r"pcbe/pmu\.h"]),
    (r"pcbe/(events|models)/.*", [r"pcbe/pmu\.h", r"pcbe/(events|models)/.*"]),
    (r"pcbe/.*", [r"pcbe/.*"]),
    (LEAVES, [LEAVES, r"pcbe/.*"]),
    (r"daemon/os/.*", [LEAVES, r"daemon/os/.*"]),
    (r"daemon/engine/.*", [LEAVES, r"pcbe/.*", r"daemon/(engine|os)/.*"]),
    (r"daemon/policy/.*", [LEAVES, r"pcbe/.*", r"daemon/(policy|engine|os)/.*"]),
    (r"daemon/(rpc/.*|[^/]+)", [r"pcbe/.*", r"daemon/.*"]),
    (r"client/libcpcd/.*", [r"client/libcpcd/.*"]),
    (r"client/libcpc/.*", [r"client/libcpcd?/.*"]),
    (r"client/cpcctl/encode/.*", [r"client/(libcpcd|cpcctl)/.*", r"pcbe/pmu\.h", r"pcbe/(events|models)/.*"]),
    (r"client/(cpcctl|metrics)/.*", [r"client/(libcpcd?|metrics|cpcctl)/(?!encode/machine).*"]),
    (r"client/exporter/.*", [r"client/(libcpcd|exporter)/.*"]),
]


def may_include(file, header):
    allowed = next((allowed for pattern, allowed in RULES if re.fullmatch(pattern, file)), [])
    return ".." not in header and any(re.fullmatch(pattern, header) for pattern in [r"proto/.*", *allowed])


def includes():
    for top in ["proto", "pcbe", "daemon", "client"]:
        for path in (SOURCE_DIR / top).rglob("*.[ch]"):
            for bracket, header in re.findall(r'^\s*#\s*include\s*([<"])(.*?)[>"]', path.read_text(), re.MULTILINE):
                if (SOURCE_DIR / header).exists() or (bracket == '"' and not GENERATED.fullmatch(header)):
                    yield str(path.relative_to(SOURCE_DIR)), header


def test_includes_point_one_way():
    found = list(includes())
    assert found
    assert [f"{file} includes {header}" for file, header in found if not may_include(file, header)] == []


@pytest.mark.parametrize(
    "file, header",
    [
        ("daemon/engine/pics/bank.c", "daemon/policy/grants.h"),
        ("daemon/engine/pics/bank.c", "daemon/engine/../rpc/server.h"),
        ("daemon/log.h", "daemon/rpc/server.h"),
        ("pcbe/perf/perf.c", "daemon/log.h"),
        ("client/cpcctl/stat/stat.c", "pcbe/pmu.h"),
        ("client/cpcctl/encode/encode.c", "pcbe/msr/msr.h"),
    ],
)
def test_the_rules_catch_an_include_that_points_back(file, header):
    assert not may_include(file, header)
