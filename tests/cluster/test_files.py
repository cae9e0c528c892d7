"""What can be said of the files for clusters without a cluster."""

import json
import re
import shutil
import subprocess

import pytest
from rig import SOURCE_DIR


def text_of(name):
    return (SOURCE_DIR / name).read_text()


@pytest.mark.parametrize(
    "name, pattern",
    [
        ("debian/changelog", r"\Acpcd \((.*?)\)"),
        ("etc/rpm/cpcd.spec", r"Version: +(\S+)"),
        ("etc/kubernetes/kustomization.yaml", r"newTag: (\S+)"),
        ("etc/kubernetes/example.yaml", r"image: cpcd:(\S+)"),
        ("docs/operating.md", r"cpcd-(\d+\.\d+\.\d+)"),
    ],
)
def test_the_version_is_the_projects(name, pattern):
    assert set(re.findall(pattern, text_of(name))) == set(re.findall(r" version: '(.*)'", text_of("meson.build")))


@pytest.mark.parametrize("name", ["kubernetes/cpcd.conf", "kubernetes/exporter.conf", "slurm/exporter.conf"])
def test_configuration(rig, name):
    shutil.copy(SOURCE_DIR / "etc" / name, rig.home / "a.conf")
    rig.run("cpcd-exporter" if "exporter" in name else "cpcd", "--config=a.conf", "--check-config", check=True)


def test_the_daemon_set_has_only_capabilities_of_the_unit():
    """An API server takes a misspelt one."""
    added = set(re.findall(r"^ +- ([A-Z_]+)$", text_of("etc/kubernetes/daemonset.yaml"), re.MULTILINE))
    assert added and added < set(re.findall(r"CAP_(\w+)", text_of("systemd/cpcd.service.in")))


def reading(count, state="exact", event="cycles", **bounds):
    return {"event": event, "mode": "all", "state": state, "count": count, "low": count, "high": count, **bounds}


def sum_job(*lines):
    """Each line is a job's id and its readings on one node."""
    if not shutil.which("jq"):
        pytest.skip("jq is not installed")
    text = "\n".join(json.dumps({"kind": "job", "slurm_job": job, "readings": readings}) for job, *readings in lines)
    argv = ["jq", "-c", "--slurp", "--arg", "job", "7", "--from-file", SOURCE_DIR / "etc/slurm/job-total.jq"]
    return subprocess.run(argv, input=text, text=True, capture_output=True)


@pytest.mark.parametrize(
    "other_node, expected",
    [
        (reading(20), reading(30)),
        (reading(20, "estimated", low=15, high=25), reading(30, "estimated", low=25, high=35)),
        (reading(20, "estimated", high=None), reading(30, "estimated", high=None)),
        (reading(None, "waiting", low=0), reading(10, "estimated", high=None)),
        (reading(20, event="page-faults"), reading(10, "estimated", high=None)),
    ],
)
def test_a_jobs_sum_is_exact_only_if_each_nodes_is(other_node, expected):
    result = sum_job(("7", reading(10)), ("70", reading(500)), ("7", other_node))
    row = json.loads(result.stdout.splitlines()[0])
    assert row.pop("lines") == 1 + (other_node["event"] == "cycles") and row == expected


def test_a_job_with_no_line_is_an_error():
    result = sum_job(("70", reading(500)))
    assert result.returncode != 0 and result.stdout == "" and "no total of job 7" in result.stderr
