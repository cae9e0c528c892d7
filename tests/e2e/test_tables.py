"""The event tables are read while the daemon serves, and only the calls that need them wait."""

import contextlib
import fcntl
import json
import select
import signal
import socket

import pytest
from checks import assert_serves
from rig import ALLOW_ALL, ROOT, Client, pb, wait_until
from rig.protocol import make_set


@pytest.fixture
def tables(rig):
    """For any processor: one event, one metric, and a broken file."""
    tree = rig.directory()
    tree.chmod(0o755)
    (tree / "any").mkdir(mode=0o755)
    (tree / "mapfile.csv").write_text("Family-model,Version,Filename,EventType\n.*,v1,any,core\n")
    (tree / "any/broken.json").write_text("[\n  {nonsense")
    entries = [{"EventName": "late", "EventCode": "0x2e"}, {"MetricName": "late_share", "MetricExpr": "late / 2"}]
    (tree / "any/good.json").write_text(json.dumps(entries))
    return tree


@contextlib.contextmanager
def held_up(path):
    """Whoever opens the file waits. Gives a function that tells whether someone does."""
    with open(path) as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Which is ignored.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("files cannot be leased here")
        try:
            yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK
        finally:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)


@pytest.mark.root
def test_only_the_calls_that_need_the_tables_wait(rig, tables):
    model = rig.model("skylake")
    with held_up(tables / "any/good.json") as is_opening:
        daemon = rig.daemon(ALLOW_ALL, model=model, event_tables=tables)
        wait_until(is_opening, "the daemon to read the tables")
        binder, lister, describer, quitter = clients = [daemon.connect() for _ in range(4)]
        for client in (binder, quitter):
            client.send(bind=pb.Bind(set=make_set("page-faults,late,task-clock"), cpus=pb.Cpus()))
        lister.send(list=pb.List(pattern="late_share", metrics=True))
        describer.send(describe=pb.Empty())
        assert_serves(daemon)
        assert not select.select([client.socket for client in clients], [], [], 0)[0]
        quitter.close()
    assert [request.event for request in binder.receive().bound.requests] == ["page-faults", "late", "task-clock"]
    assert [metric.name for metric in lister.receive().listing.metrics] == ["late_share"]
    assert any("broken.json:2:" in note.cause for note in describer.receive().description.notes)
    wait_until(lambda: binder.health().bindings == 1, "the bind of the client that left to go")


@pytest.mark.root
def test_a_broken_table_is_logged_though_nobody_asks(rig, tables):
    daemon = rig.daemon(model=rig.model("skylake"), event_tables=tables)
    wait_until(lambda: "broken.json:2:" in daemon.log(), "the log to tell")


def table_notes(client):
    return [note.topic for note in client.describe().notes if "table" in note.topic]


def metrics(client):
    client.send(list=pb.List(pattern="late", metrics=True))
    return [metric.name for metric in client.receive().listing.metrics if metric.source == "table"]


@pytest.mark.root
def test_a_reload_reads_them_anew_and_bindings_go_on(rig, tables):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("skylake"), event_tables=tables)
    client = daemon.connect()
    bound = client.bind("late", cpus=[])
    for _ in range(2):
        assert table_notes(client) == ["event-table"]
        daemon.reload(ALLOW_ALL)
    (tables / "any/broken.json").unlink()
    (tables / "any/good.json").write_text(json.dumps([{"EventName": "later", "EventCode": "0x2e"}]))
    daemon.reload(ALLOW_ALL)
    assert table_notes(client) == [] and metrics(client) == []
    assert client.bind("later", cpus=[]).requests[0].event == "later"
    assert client.sample(bound).readings


@pytest.mark.root
def test_a_reload_during_a_reading_is_not_lost(rig, tables):
    with held_up(tables / "any/good.json") as is_opening:
        daemon = rig.daemon(model=rig.model("skylake"), event_tables=tables)
        wait_until(is_opening, "the daemon to read the tables")
        (tables / "any/broken.json").write_text(json.dumps([{"MetricName": "latest", "MetricExpr": "late"}]))
        daemon.reload("")
    client = daemon.connect()
    assert metrics(client) == ["latest", "late_share"] and table_notes(client) == []


def test_a_standalone_daemon_reads_them_when_a_call_needs_them(rig, tables):
    rig.require_perf()
    ours, theirs = socket.socketpair()
    with ours, theirs, held_up(tables / "mapfile.csv") as is_opening:
        flags = ["--config", "/dev/null", "--backend", "perf", "--event-tables", tables, "--private", theirs.fileno()]
        daemon, client = rig.spawn("cpcd", *flags, user=ROOT, pass_fds=[theirs.fileno()]), Client(ours)
        client.hello()
        client.describe()
        assert client.sample(client.bind("page-faults:u", process=daemon.pid)).readings and not is_opening()
        client.send(list=pb.List(metrics=True))
        wait_until(is_opening, "the daemon to read the tables")
    assert daemon.finish().returncode == 0
