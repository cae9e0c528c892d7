"""Runs each suite of the C tests against the daemon that it needs."""

import pytest
from rig import ALLOW_ALL, APPORTIONED

INSTRUCTIONS = 0xC0


def run_suite(rig, daemon, suite, **env):
    env = {"WORKLOAD": rig.program("workload"), **env}
    daemon.criterion("tests/libcpc/test-libcpc", f"--filter={suite}/*", env=env)


@pytest.mark.parametrize("suite", ["user", "pctx"])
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
