"""Runs each suite of the C tests against the daemon that it needs."""

import shutil
import subprocess

import pytest
from rig import ALLOW_ALL, APPORTIONED, SOURCE_DIR

INSTRUCTIONS = 0xC0


def run_suite(rig, daemon, suite, **env):
    env = {"WORKLOAD": rig.program("workload"), **env}
    daemon.criterion("tests/libcpc/test-libcpc", f"--filter={suite}/*", env=env)


@pytest.mark.parametrize("suite", ["user", "pctx", "system"])
def test_with_the_default_grants(rig, daemon, suite):
    run_suite(rig, daemon, suite)


@pytest.mark.root
def test_without_a_grant(rig, daemon):
    run_suite(rig, daemon, "ungranted")


@pytest.mark.root
def test_with_every_grant(rig):
    run_suite(rig, rig.daemon(ALLOW_ALL), "granted")


def test_without_a_daemon(rig, daemon):
    daemon.stop()
    run_suite(rig, daemon, "absent")


@pytest.mark.root
@pytest.mark.parametrize("processor, config", [("k8", APPORTIONED), ("p6", ALLOW_ALL), ("skylake", APPORTIONED)],
                         ids=["k8", "p6", "skylake"])
def test_on_the_register_model(rig, processor, config):
    model = rig.model(processor)
    run_suite(rig, rig.daemon(config, model), processor, RATE=str(model.rate(INSTRUCTIONS, mode="user")))


def test_the_example_is_signalled_ten_times(daemon):
    assert daemon.run("tests/libcpc/cpc_overflow", check=True).stdout == "10 notices\n"


HEADERS = ["libcpc.h", "sys/lwp.h", "sys/processor.h", "sys/procset.h", "sys/systeminfo.h", "sys/time.h"]
USE = "typedef char wide[sizeof gethrtime() - 7]; int use(void) { return processor_bind(P_PID, P_MYID, 0, 0); }"
OWN_CLOCK = "static hrtime_t gethrtime(void) { return 1; }\nhrtime_t use(void) { return gethrtime(); }"

# What portable programs put before and after the headers.
PROGRAMS = {
    "only_libcpc": ("", ["libcpc.h"], "typedef char wide[sizeof gethrtime() - 7];"),
    "all": ("", HEADERS, USE),
    "reversed": ("#include <sys/wait.h>", HEADERS[::-1], f"#include <sys/sysinfo.h>\n{USE}"),
    "macro_before": ("#include <stdint.h>\n#define hrtime_t uint64_t", HEADERS, USE),
    "macro_after": ("", HEADERS, f"#define hrtime_t uint64_t\n{USE}"),
    "own_type": ("#include <stdint.h>\n#define hrtime_t hrtime_t\ntypedef uint64_t hrtime_t;", HEADERS, USE),
    # As they had to while these were not supplied.
    "own_clock": ("", HEADERS, OWN_CLOCK),
    "own_binding": ("", ["libcpc.h"], "enum { P_LWPID };\nstatic int p_online(void) { return P_LWPID; }\n"
                    "int use(void) { return p_online(); }"),
    "own_clock_type": ("#define CPC_WITHOUT_HRTIME", HEADERS, "double gethrtime(void);"),
}


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "cc -xc -std=gnu11", "c++ -xc++"])
def test_the_headers_suit_programs_as_they_are(compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"there is no {compiler.split()[0]}")
    for name, (before, headers, after) in PROGRAMS.items():
        (tmp_path / name).write_text("\n".join([before, *(f"#include <{header}>" for header in headers), after, ""]))
    flags = ["-fsyntax-only", "-pedantic", "-Wall", "-Werror"]
    flags += [f"-I{SOURCE_DIR}/client/libcpc/{directory}" for directory in [".", "illumos"]]
    subprocess.run([*compiler.split(), *flags, *PROGRAMS], cwd=tmp_path, check=True)
