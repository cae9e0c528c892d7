"""Counters are shared, and go when their last holder or the daemon goes."""


import pytest
from checks import assert_serves, fault_event
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, pb, wait_until


def counters_in_use(daemon, client):
    """On msr the model says what is really running."""
    return len(daemon.model.running()) if daemon.model else client.health().perf_counters


@pytest.mark.root
def test_equal_requests_on_a_cpu_are_counted_once(rig, start_daemon):
    daemon = start_daemon(ALLOW_ALL)
    event, watcher, target = fault_event(daemon), daemon.connect(), rig.workload(f"cpu {CPUS[0]} serve")
    clients = [daemon.connect(user) for user in [NOBODY, OTHER] * 8]
    first = clients[0].bind(event, cpus=CPUS[:1])
    target.do("pages 3000")
    bounds = [client.bind(event, cpus=CPUS[:1]) for client in clients[1:]]
    assert counters_in_use(daemon, watcher) == 1

    (late,), (early,) = clients[1].counts(bounds[0]), clients[0].counts(first)
    assert early - late >= 3000
    clients[0].disable(first)
    clients[0].close()
    target.do("pages 3000")
    for client, bound in zip(clients[1:], bounds):
        (reading,) = client.sample(bound).readings
        assert reading.state == pb.EXACT and reading.count >= 3000
        assert counters_in_use(daemon, watcher) == 1
        client.release(bound)
    wait_until(lambda: counters_in_use(daemon, watcher) == 0, "the counter to stop")


def test_a_hang_up_releases_all_bindings(rig, start_daemon):
    daemon = start_daemon()
    event, watcher, client = fault_event(daemon), daemon.connect(), daemon.connect(NOBODY)
    for _ in range(3):
        client.bind(event, process=client.peer.pid, inherit=True)
    client.peer.go("spin 60000")
    assert watcher.health().bindings == 3
    wait_until(lambda: counters_in_use(daemon, watcher) > 0, "a counter to run")
    client.close()
    wait_until(lambda: watcher.health().bindings == 0, "the bindings to go")
    wait_until(lambda: counters_in_use(daemon, watcher) == 0, "the counters to stop")
    assert watcher.health().clients == 1


def test_killing_a_client_releases_its_bindings(rig, start_daemon):
    daemon = start_daemon()
    watcher = daemon.connect()
    stat = daemon.spawn("cpcctl", "stat", "-e", fault_event(daemon), "--", *rig.command("serve"))
    assert stat.read_line()
    assert watcher.health().bindings == 1
    stat.kill()  # Its command lives on, and must not hold the connection.
    wait_until(lambda: watcher.health().bindings == 0, "the binding to go")
    wait_until(lambda: counters_in_use(daemon, watcher) == 0, "the counters to stop")


@pytest.mark.root
def test_sigterm_stops_all_counters_and_removes_the_socket(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    bound = client.bind(fault_event(daemon), cpus=[])
    assert counters_in_use(daemon, client) > 0
    daemon.stop()
    assert not daemon.socket.exists()
    assert not daemon.model or daemon.model.running() == []
    with pytest.raises(ConnectionError):
        client.sample(bound)


@pytest.mark.root
def test_the_next_start_cleans_up_after_kill_9(start_daemon):
    daemon = start_daemon()
    daemon.connect().bind(fault_event(daemon), cpus=[])
    daemon.kill()
    assert daemon.socket.exists()
    daemon.start()
    assert counters_in_use(daemon, daemon.connect()) == 0
    assert_serves(daemon)


@pytest.mark.parametrize("mode", ["", "-I 20"])
def test_a_client_gets_an_error_and_no_count_when_the_daemon_is_killed(rig, daemon, mode):
    stat = daemon.spawn("cpcctl", "stat", "--json", *mode.split(), "-e", "page-faults", "--", *rig.command("wait"))
    assert stat.read_line()
    daemon.kill()
    result = stat.finish("pages 5000\n")
    assert result.returncode == 125
    assert "cpcd" in result.stderr.splitlines()[-1]


def test_a_second_daemon_leaves_the_first_its_socket(rig, daemon):
    assert str(daemon.socket) in rig.daemon(socket=daemon.socket, start=False).fail_to_start()
    assert_serves(daemon)
