"""What each kind of target counts, and when counting starts and ends. Most tests run on both back ends."""

import os
import signal

import pytest
from checks import SLACK, assert_faults, ended, fault_event, refused, thread_ids
from rig import ALLOW_ALL, CPUS, NOBODY, pb, wait_until


class Session:
    """An ordinary user who counts page faults."""

    def __init__(self, daemon):
        self.daemon, self.event, self.client = daemon, fault_event(daemon), daemon.connect(NOBODY)

    def bind(self, **fields):
        return self.client.bind(self.event, **fields)

    def expect(self, bound, pages):
        assert_faults(self.daemon, self.client.sample(bound), pages)


@pytest.fixture
def session(start_daemon):
    return Session(start_daemon())


def test_a_thread_is_counted_without_its_siblings_and_children(rig, session):
    target = rig.workload("pages 3000 serve")
    bound = session.bind(thread=target.pid)
    target.do("pages 1000 threads 1 [ pages 3000 ] forks 1 [ pages 3000 ]")
    session.expect(bound, 1000)


def test_a_process_is_counted_with_present_and_future_threads_but_no_children(rig, session):
    target = rig.workload("threads 1 [ serve ] serve")
    assert target.tid != target.pid
    bound = session.bind(process=target.pid)
    target.do("pages 1000")
    target.do("leave")
    target.do("pages 1000 threads 10 [ threads 1 [ pages 100 ] ] forks 1 [ pages 3000 ]")
    session.expect(bound, 3000)


def test_a_process_outlives_its_first_thread(rig, session):
    target = rig.workload("background [ serve ] exit-thread")
    wait_until(lambda: ") Z " in open(f"/proc/{target.pid}/stat").read(), "the first thread to exit")
    bound = session.bind(process=target.pid)
    target.do("pages 1000")
    session.expect(bound, 1000)
    assert session.client.sample(bound).ended == pb.NOT_ENDED


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_inheritance_reaches_grandchildren_and_living_children(rig, session, kind):
    target = rig.workload()
    bound = session.bind(inherit=True, **{kind: target.pid})
    target.do("forks 1 [ pages 1000 forks 1 [ threads 1 [ pages 1000 ] ] pages 1000 wait ]")
    session.expect(bound, 3000)


def test_a_late_binding_is_not_charged_for_an_earlier_child(rig, session):
    target = rig.workload()
    early = session.bind(process=target.pid, inherit=True)
    target.do("forks 1 [ serve ]")
    late = session.bind(process=target.pid, inherit=True)
    target.do("pages 2000")
    session.expect(early, 2000)
    session.expect(late, 0)


def test_on_exec_leaves_out_what_came_before(rig, session):
    target = rig.workload()
    bound = session.bind(process=target.pid, on_exec=True)
    target.do("pages 3000")
    assert session.client.counts(bound) == [0]
    target.do(f"exec {rig.program('workload')} pages 1000 serve")
    session.expect(bound, 1000)


def test_only_enabled_time_counts(rig, session):
    client, target = session.client, rig.workload()
    bound = session.bind(process=target.pid, disabled=True)
    target.do("pages 2000")
    (reading,) = client.sample(bound).readings
    assert (reading.state, reading.count, reading.enabled_ns) == (pb.EXACT, 0, 0)
    for total in [1000, 2000]:
        client.enable(bound)
        client.enable(bound)
        target.do("threads 1 [ pages 1000 ]")
        client.disable(bound)
        stopped = client.sample(bound).readings
        target.do("pages 2000")
        assert client.sample(bound).readings == stopped
        session.expect(bound, total)


@pytest.mark.parametrize("kind", ["thread", "process"])
@pytest.mark.parametrize("end", ["exit 0", f"signal {signal.SIGKILL:d}"])
def test_an_ended_binding_keeps_its_final_readings(rig, session, kind, end):
    target = rig.workload()
    bound = session.bind(**{kind: target.pid})
    assert session.client.sample(bound).ended == pb.NOT_ENDED
    target.go(f"pages 1000 {end}")
    target.finish()
    final = ended(session.client, bound)
    assert final.ended == pb.EXITED
    assert_faults(session.daemon, final, 1000)
    session.client.enable(bound)
    assert session.client.sample(bound).readings == final.readings


def test_an_inheriting_binding_ends_with_the_last_descendant(rig, session):
    target = rig.workload()
    bound = session.bind(process=target.pid, inherit=True)
    target.do("orphan [ serve ] exit 0")
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    target.do("pages 1000")
    assert session.client.sample(bound).ended == pb.NOT_ENDED
    target.go("exit 0")
    assert_faults(session.daemon, ended(session.client, bound), 1000)


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_a_task_that_is_gone_is_refused(rig, session, kind):
    target = rig.workload()
    target.finish()
    for task in [target.pid, 0, 2**31, 2**32 - 1]:
        with refused(pb.NO_SUCH_TARGET):
            session.bind(**{kind: task})


def test_a_task_is_followed_across_cpus(rig, session):
    target = rig.workload()
    bound = session.bind(thread=target.pid)
    target.do(f"repeat 5 [ cpu {CPUS[0]} pages 200 cpu {CPUS[-1]} pages 200 ]")
    session.expect(bound, 2000)


@pytest.mark.root
def test_cpus_count_whoever_runs_there(rig, start_daemon):
    session, target = Session(start_daemon(ALLOW_ALL)), rig.workload(f"cpu {CPUS[-1]} serve")
    everywhere = session.bind(cpus=[], breakdown=pb.BY_CPU)
    there = session.bind(cpus=[CPUS[-1]])
    target.do("pages 5000")
    (reading,) = session.client.sample(there).readings
    assert reading.state == pb.EXACT and reading.count >= 5000
    sample = session.client.sample(everywhere)
    rows = {row.id: row.readings[0].count for row in sample.rows}
    assert rows.keys() >= set(CPUS) and rows[CPUS[-1]] >= reading.count
    assert sum(rows.values()) == sample.readings[0].count
    with refused(pb.NO_SUCH_TARGET):
        session.bind(cpus=[4000])


@pytest.mark.root
def test_one_set_mixes_a_software_event_with_a_pic(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model())
    client, target = daemon.connect(), rig.workload()
    bound = client.bind(f"page-faults:u,{fault_event(daemon)}", thread=target.pid)
    target.do("pages 4000")
    software, pic = client.sample(bound).readings
    assert software.state == pb.EXACT and 4000 <= software.count <= 4000 + SLACK
    assert pic.low <= software.count and (pic.unbounded or software.count <= pic.high)


@pytest.mark.parametrize("attaches", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_attaching_to_a_process_that_keeps_starting_threads(rig, daemon, attaches):
    """Each attach races with new threads, one of which may become the thread that then touches the pages."""
    client = daemon.connect(NOBODY)
    churn = "background [ repeat 100000 [ threads 1 [ sleep 1 900 ] ] ]"
    for _ in range(attaches):
        chain = "sleep 1 200 threads 1 [ " * 40 + "wait" + " ]" * 40
        target = rig.spawn(*rig.command(f"{churn} print started {chain}"))
        assert target.read_line() == "started\n"
        bound = client.bind("page-faults:u", process=target.pid)
        assert int(target.read_line()) in thread_ids(target.pid)
        target.stdin.write("pages 3000 exit 0\n")
        target.finish()
        (reading,) = ended(client, bound).readings
        assert reading.low <= reading.count < 6000, "a thread was counted twice"
        assert reading.count >= 3000 or (reading.state != pb.EXACT and reading.unbounded), "a thread was missed"
        client.release(bound)
