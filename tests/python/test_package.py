"""The Python package, in programs of an ordinary user. Each is a script that fails by an exception."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from rig import ALLOW_ALL, ROOT, SOURCE_DIR

sys.path.append(str(SOURCE_DIR / "tests/regions"))

from marking import count_regions  # noqa: E402

PRELUDE = """\
import cpcd, errno, mmap, os, subprocess, sys, threading

def touch(n_pages):
    with mmap.mmap(-1, n_pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(n_pages):
            memory[page * mmap.PAGESIZE] = 1

def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()

def raised(kind, action):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError(f"no {kind}")

def enter(*events, **options):
    with cpcd.count(*events, **options):
        pass
"""

# The interpreter's own page faults.
SLACK = 300


@pytest.fixture(scope="module", name="env")
def environment(module_rig):
    directory, library = module_rig.directory(ROOT), Path(module_rig.program("client/libcpcd/libcpcd.so.1"))
    directory.chmod(0o755)
    shutil.copytree(SOURCE_DIR / "client/python/cpcd", directory / "cpcd")
    env = {"PYTHONPATH": directory, "LD_LIBRARY_PATH": library.parent, "PYTHONDONTWRITEBYTECODE": 1}
    if b"__asan" in library.read_bytes():
        runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
        env |= {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    return env


@pytest.fixture(scope="module", name="shared_daemon")
def one_daemon(module_rig):
    return module_rig.daemon()


def python(script):
    return [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(script)]


@pytest.fixture(name="run")
def run_script(shared_daemon, env):
    return lambda script: shared_daemon.run(*python(script), env=env, check=True)


def test_a_block_is_counted(run):
    run(f"""
        touch(1000)
        with cpcd.count("page-faults:u, task-clock", "{{major-faults,minor-faults:u}}") as counts:
            touch(1000)
        touch(1000)
        assert list(counts) == ["page-faults:u", "task-clock", "major-faults", "minor-faults:u"]
        faults = counts["page-faults:u"]
        assert 1000 <= faults.count <= 1000 + {SLACK} and faults.low == faults.count == faults.high
        assert (faults.state, faults.mode, faults.cause, faults.error) == ("exact", "user", None, 0)
        assert faults.enabled_ns == faults.running_ns > 0
        assert counts["Task-Clock"].count > 0 and counts["task-clock"].unit == "ns"
        assert "task-clock" in str(raised(KeyError, lambda: counts["cycles"])) and "cycles" not in counts
    """)


def test_blocks_nest_and_leave_nothing_open(run):
    run(f"""
        before, counter = os.listdir("/proc/self/fd"), cpcd.count("faults")
        with counter as outer:
            touch(1000)
            with cpcd.count("faults") as inner:
                touch(1000)
            raised(RuntimeError, lambda: outer["faults"])
            raised(RuntimeError, counter.__enter__)
        with counter as again:
            pass
        raised(cpcd.Error, lambda: enter("no-such-event"))
        for counts, n_pages in (outer, 2000), (inner, 1000), (again, 0):
            assert 0 <= counts["faults"].count - n_pages <= {SLACK}
        assert os.listdir("/proc/self/fd") == before
    """)


def test_targets(run):
    run("""
        def thousands(**options):
            go, old = threading.Event(), threading.Thread(target=lambda: go.wait() and touch(2000))
            old.start()
            with cpcd.count("faults", **options) as counts:
                go.set()
                old.join()
                in_thread(touch, 4000)
                if not (child := os.fork()):
                    touch(8000)
                    os._exit(0)
                os.waitpid(child, 0)
            return counts["faults"].count // 2000 * 2

        assert [thousands(), thousands(inherit=True)] == [0, 12]
        assert [thousands(target="process"), thousands(target="process", inherit=True)] == [6, 14]
    """)


def test_a_block_that_raises_is_counted(run):
    run("""
        try:
            with cpcd.count("faults") as counts:
                touch(1000)
                1 / 0
        except ZeroDivisionError:
            assert counts["faults"].count >= 1000
        else:
            raise AssertionError("the exception was swallowed")
    """)


def test_a_child_may_leave_its_parents_block(run):
    run("""
        with cpcd.count("faults") as counts:
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                touch(1000)
        if child:
            assert counts["faults"].count >= 1000
        else:
            assert raised(cpcd.Error, lambda: counts["faults"]).errno == errno.ECHILD
    """)


def test_exceptions_carry_the_cause(run):
    run("""
        error = raised(cpcd.EventError, lambda: enter("faults,page-fualts"))
        assert (error.errno, error.code, error.event) == (errno.ENOENT, 1, "page-fualts")
        assert "page-faults" in str(error)
        assert isinstance(raised(cpcd.EventError, lambda: enter("{faults")), ValueError)
        error = raised(cpcd.DaemonError, lambda: enter("faults", socket="absent"))
        assert isinstance(error, ConnectionError) and "systemctl start cpcd" in str(error)
        import pickle
        assert str(pickle.loads(pickle.dumps(error))) == str(error)
        for wrong in lambda: cpcd.count(), lambda: cpcd.count(["faults"]), lambda: cpcd.region(touch):
            raised(TypeError, wrong)
        for name in "", "a\\0b", "x" * 256:
            raised(ValueError, lambda: cpcd.region(name))
        raised(ValueError, lambda: cpcd.count("faults", target="cpu"))
    """)


@pytest.mark.root
def test_a_missing_grant(run):
    run("""
        error = raised(cpcd.DeniedError, lambda: enter("faults:k"))
        assert isinstance(error, PermissionError) and "'kernel' grant" in str(error) and error.event == "faults:k"
    """)


def test_a_daemon_that_stops_in_the_block(daemon, env):
    program = daemon.spawn(*python("""
        def work():
            with cpcd.count("faults"):
                print(flush=True)
                input()
        assert raised(cpcd.DaemonError, work).errno == errno.ECONNRESET
    """), env=env)
    program.read_line()
    daemon.kill()
    result = program.finish("\n")
    assert result.returncode == 0, result.stderr


@pytest.mark.root
def test_estimates_have_their_state_and_bounds(rig, env):
    rig.daemon(ALLOW_ALL, model=rig.model("zen3")).run(*python("""
        with cpcd.count(*(f"r{0xc0 + i:x}" for i in range(12))) as counts:
            sum(range(3_000_000))
        assert len(counts) == 12
        assert any(reading.state != "exact" and reading.high is None for reading in counts.values())
        for reading in counts.values():
            assert reading.count is None if reading.state == "waiting" else reading.low <= reading.count
    """), env=env, check=True)


REGIONS = """
    @cpcd.region("walk")
    def walk(depth):
        "Its own text."
        touch(1000)
        return walk(depth - 1) + 1 if depth else 0

    @cpcd.region("fails")
    def fail():
        touch(1000)
        1 / 0

    with cpcd.region("all"):
        assert walk(2) == 2 and (walk.__name__, walk.__doc__) == ("walk", "Its own text.")
        raised(ZeroDivisionError, fail)
    in_thread(walk, 0)
"""


def test_regions(shared_daemon, env):
    run = count_regions(shared_daemon, ["env", *(f"{name}={value}" for name, value in env.items()), *python(REGIONS)])
    assert (run.status, run.messages) == (0, "")
    run.assert_faults("all", 1, 4000, SLACK)
    run.assert_faults("walk", 4, 4000, SLACK)
    run.assert_faults("fails", 1, 1000, SLACK)


def test_regions_need_no_daemon_by_themselves(rig, env):
    rig.run(*python(REGIONS), env={**env, "CPCD_SOCKET": "absent"}, check=True)


def test_what_returns_before_its_work_is_done_cannot_be_decorated(run):
    run("""
        async def coroutine(): pass
        async def stream(): yield
        def generator(): yield
        for function in coroutine, stream, generator:
            assert "returns before" in str(raised(TypeError, lambda: cpcd.region("a")(function)))
    """)


def test_a_missing_library_is_named(rig, env):
    result = rig.run(*python(""), env={**env, "LD_LIBRARY_PATH": None})
    if result.returncode == 0:
        pytest.skip("libcpcd is installed on this machine")
    assert "ImportError: cpcd needs the libcpcd.so.1" in result.stderr
