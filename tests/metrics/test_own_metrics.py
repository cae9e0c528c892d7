"""A user's own files of metrics, named by -M or kept in the configuration directory."""

import json

import pytest
from rig import ALLOW_ALL, SOURCE_DIR

SAMPLE = (SOURCE_DIR / "tests/released/metrics.json").read_text()


@pytest.fixture(scope="module", name="daemon")
def shared_daemon(module_rig):
    return module_rig.daemon()


def run(daemon, files, *arguments):
    """The files are in the user's directory of metrics, or else, if their names start with ./, in the working one."""
    home = daemon.rig.directory()
    (home / ".config/cpcd/metrics").mkdir(parents=True)
    for name, content in files.items():
        path = home / name if name.startswith("./") else home / ".config/cpcd/metrics" / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return daemon.cpcctl(*arguments, env={"HOME": str(home), "XDG_CONFIG_HOME": ""}, cwd=home)


def values(result):
    assert result.returncode == 0, result.stderr
    rows = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    return {row["metric"]: row["value"] for row in rows if "metric" in row}


def one(name, expression, **more):
    return json.dumps([{"MetricName": name, "MetricExpr": expression, **more}])


@pytest.mark.parametrize("file, argument", [("./m.json", "./m.json"), ("./m.json", "m.json"), ("./m", "./m"),
                                            ("m.json", "paging"), ("M.JSON", "minor-share,major-share")])
def test_the_released_sample_still_opens(daemon, file, argument):
    shares = values(run(daemon, {file: SAMPLE}, "stat", "--json", "-M", argument, "true"))
    assert list(shares) == ["minor-share", "major-share"] and sum(shares.values()) == pytest.approx(100)


@pytest.mark.parametrize("content", [
    '\ufeff[\r\n{"MetricName": "x",\r\n"MetricExpr": "3", "ScaleUnit": "2B"}\r\n]\r\n',
    '{"metricname": " x ", "METRICEXPR": "3", "scaleunit": " 2 B", "MetricGroup": null, "MetricThreshold": "x > 1"}',
])
def test_a_file_as_people_save_it(daemon, content):
    assert values(run(daemon, {"./m.json": content}, "stat", "--json", "-M", "m.json", "true")) == {"x": 6}


@pytest.mark.parametrize("entry, words", [
    ('{"MetricName": "x", "MetricExpr": "1",}', "not JSON"),
    ('{"MetricName": "x", "MetricExpr": "page\\-faults"}', "write a backslash twice"),
    ('{"MetricName": "x", "MetricExpr": "page-faults"}', "A plain hyphen subtracts"),
    ('{"MetricName": "x", "MetricExpr": "1 +"}', "the expression of x is broken"),
    ('{"MetricName": "x", "MetricExpr": "x"}', "in terms of itself; mend ./m.json"),
    ('{"MetricName": "x", "MetricExpr": 1}', "in double quotes"),
    ('{"MetricName": "x"}', "no MetricExpr"),
    ('{"MetricExpr": "1"}', "no MetricName"),
    ('{"MetricName": "x,y", "MetricExpr": "1"}', "has a comma"),
    ('{"MetricName": "x", "MetricExpr": "1", "Scale": "100%"}', "'Scale' is no key"),
    ('{"MetricName": "x", "MetricExpr": "1", "ScaleUnit": "1,5ms"}', "with a decimal point"),
    ('{"MetricName": "x", "MetricExpr": "1", "metricexpr": "2"}', "given twice"),
    ('{"MetricName": "FINE", "MetricExpr": "2"}', "defined at ./m.json:2 too"),
    ('{"EventName": "x", "EventCode": "1"}', "cannot define events"),
    ("17", "expected a metric"),
])
def test_a_fault_names_the_file_and_the_line(daemon, entry, words):
    content = f'[\n{{"MetricName": "fine",\n"MetricExpr": "1"}},\n\n{entry}\n]'
    result = run(daemon, {"./m.json": content}, "stat", "-M", "m.json", "true")
    assert result.returncode == 125 and "./m.json:5:" in result.stderr and words in result.stderr, result.stderr


@pytest.mark.parametrize("files, words", [({}, "No such file"), ({"./m.json": "[]"}, "defines no metric"),
                                          ({"./m.json": SAMPLE.encode("utf-16")}, "not UTF-8")])
def test_a_file_that_gives_nothing_is_a_failure(daemon, files, words):
    result = run(daemon, files, "stat", "-M", "m.json", "true")
    assert result.returncode == 125 and "./m.json" in result.stderr and words in result.stderr


def test_list_shows_the_directory_and_its_faults(daemon):
    result = run(daemon, {"m.json": SAMPLE, "notes.txt": "?"}, "list", "--metrics", "--json", "mine")
    (row,) = map(json.loads, result.stdout.splitlines())
    assert row["metric"] == "minor-share" and row["source"].endswith("/.config/cpcd/metrics/m.json")
    result = run(daemon, {"a.json": SAMPLE, "b.json": SAMPLE}, "list", "--metrics")
    assert result.returncode == 1 and "b.json:2: minor-share is defined at" in result.stderr


def test_a_named_file_comes_first_and_then_the_directory(daemon):
    files = {"a.json": one("ipc", "1"), "b.json": one("y", "2"), "./m.json": one("y", "10 + ipc")}
    assert values(run(daemon, files, "stat", "--json", "-M", "ipc,y,m.json", "true")) == {"ipc": 1, "y": 11}


@pytest.mark.root
def test_own_metrics_build_on_the_groups_and_cannot_change_them(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("alderlake", cpus=range(2)))
    files = {"a.json": one("instructions", "0"), "./m.json": one("twice", "2 * l2\\-mpki", Unit="cpu_atom")}
    result = run(daemon, files, "stat", "--json", "-a", "-M", "m.json,l2-mpki", "--timeout", "50")
    rows = [row for row in map(json.loads, result.stderr.splitlines()) if "metric" in row]
    assert [(row["metric"], row["pmu"]) for row in rows[::2]] == [("twice", "cpu_atom"), ("l2-mpki", "cpu_atom")]
    assert rows[0]["value"] == pytest.approx(2 * rows[2]["value"]) and rows[0]["value"] > 0
    result = run(daemon, {"./m.json": one("twice", "2 * l2\\-mpki")}, "stat", "-a", "-M", "m.json", "true")
    assert result.returncode == 125 and "a value for each type of core" in result.stderr
