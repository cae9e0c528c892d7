"""Machine output, under other locales and with other people's text."""

import csv
import io
import json
import os
import re

import pytest
from rig import ALLOW_ALL

# At most the 15 bytes of a command name.
ODD_NAME = b'=a,"b\n\x1b[2J\xff;c'
AS_TEXT = '=a,"b??[2J?;c'
AS_JSON = '=a,"b\n\x1b[2J\ufffd;c'


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text), strict=True))


def assert_is_text(output):
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]", output)


def test_csv_has_the_same_columns_in_every_mode(daemon):
    headers = set()
    for options in [[], ["-r", "2"], ["-I", "5"]]:
        result = daemon.cpcctl("stat", "--csv", "-e", "task-clock,faults", *options, "sleep", "0.02", check=True)
        rows = read_csv(result.stderr)
        assert rows[-1]["event"] == "faults" and all(row["count"] == row["low"] == row["high"] != "" for row in rows)
        headers.add(tuple(rows[0]))
    assert len(headers) == 1


def test_appending_keeps_one_header(rig, daemon):
    for _ in range(2):
        assert daemon.cpcctl("stat", "--csv", "--append", "-o", "out", "-e", "faults", "true", check=True).stderr == ""
    assert [row["event"] for row in read_csv((rig.home / "out").read_text())] == ["faults", "faults"]


def test_separated_values_have_the_columns_of_perf(daemon):
    output = daemon.cpcctl("stat", "-x", ";", "-r", "2", "-e", "task-clock,faults:u", "true", check=True).stderr
    assert re.fullmatch(
        r"\d+\.\d\d;msec;task-clock;\d+\.\d\d%;\d+;100\.00;\d+\.\d{3};CPUs utilized\n"
        r"\d+;;faults:u;\d+\.\d\d%;\d+;100\.00;\d+\.\d{3};[KM]?/sec\n",
        output,
    )


def test_the_locale_changes_nothing(rig, daemon, german):
    def shape(options, env):
        arguments = ["stat", *options.split(), "-I", "60000", "-e", "task-clock,faults", "--", *rig.command("spin 1")]
        output = daemon.cpcctl(*arguments, env=env, check=True).stderr
        return re.sub(r"\d+|[KM](?=/sec)", "", output)

    for options in ["--json", "--csv", "-x ;"]:
        assert shape(options, german) == shape(options, {"LC_ALL": "C"})


def test_the_command_line_and_the_clients_name_stay_text(rig, daemon):
    assert_is_text(daemon.cpcctl("stat", "--", "true", os.fsdecode(ODD_NAME), check=True).stderr)
    assert_is_text(daemon.cpcctl("stat", "--", os.fsdecode(ODD_NAME)).stderr)
    link = rig.home / os.fsdecode(ODD_NAME).replace("\n", "\r")
    link.symlink_to(rig.program("cpcctl"))
    holder = daemon.spawn("sh", "-c", 'exec "$@"', "sh", link, "stat", "-e", "faults", *rig.command("wait"))
    holder.read_line()
    assert AS_TEXT in daemon.cpcctl("status", check=True).stdout
    binding = json.loads(daemon.cpcctl("status", "--json").stdout.splitlines()[1])
    assert binding["command"] == AS_JSON.replace("\n", "\r")


def assert_stays_text(run, key, as_text, as_json):
    as_field = "'" + as_text if as_text.startswith("=") else as_text
    outputs = [run(*options.split()) for options in ["", "--json", "--csv", "-x ;"]]
    for output in outputs:
        assert_is_text(output)
    table, as_lines, as_csv, separated = outputs
    assert as_text in table
    assert as_json in [json.loads(line).get(key) for line in as_lines.splitlines()]
    assert as_field in [row[key] for row in read_csv(as_csv)]
    rows = list(csv.reader(io.StringIO(separated), delimiter=";", strict=True))
    assert any(field.startswith(as_field) for row in rows for field in row)


@pytest.mark.root
def test_the_name_of_a_thread_stays_text(rig, daemon):
    command = [rig.program("workload"), "name", os.fsdecode(ODD_NAME), "pages", "10"]

    def run(*options):
        return daemon.cpcctl("stat", "--per-thread", "-e", "faults", *options, "--", *command, check=True).stderr

    assert_stays_text(run, "command", AS_TEXT, AS_JSON)


@pytest.mark.root
def test_the_name_of_a_cgroup_stays_text(rig):
    daemon, parent = rig.daemon(ALLOW_ALL), rig.cgroup()
    cgroup = parent / os.fsdecode(ODD_NAME.replace(b"\n", b"\r"))  # The kernel refuses a newline.
    cgroup.mkdir()
    rig.workload("background [ sleep 100000 2000 ] serve").move_to(cgroup)

    def run_stat(*options):
        return daemon.cpcctl("stat", "-G", cgroup, "-e", "cs", *options, "true", check=True).stderr

    def run_top(*options):
        return daemon.cpcctl("top", "--by", "cgroup", "-e", "cs", "-I", "30", "-n", "3", *options, check=True).stdout

    for run, path in [(run_stat, parent), (run_top, f"/{parent.name}")]:
        assert_stays_text(run, "cgroup", f"{path}/{AS_TEXT}", f"{path}/" + AS_JSON.replace("\n", "\r"))


@pytest.mark.parametrize("arguments", ["list", "info", "status", "--help"])
def test_a_full_disk_is_a_failure_of_every_command(daemon, arguments):
    with open("/dev/full", "w") as full:
        result = daemon.cpcctl(arguments, stdout=full)
    assert result.returncode == 1 and "cannot write to standard output" in result.stderr
