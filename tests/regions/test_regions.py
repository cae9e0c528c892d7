"""Regions of programs with known page faults, through `cpcctl stat --regions`."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from marking import SLACK, count_regions, marked, run_of, stat_arguments
from rig import ALLOW_ALL, NOBODY, ROOT, SOURCE_DIR, allow

NESTED = "threads 8 [ repeat 10 [ begin outer pages 100 repeat 5 [ begin inner pages 20 end inner ] end outer ] ]"


@pytest.fixture(scope="module", name="shared_daemon")
def one_daemon(module_rig):
    return module_rig.daemon()


@pytest.fixture(name="count")
def count_steps(module_rig, shared_daemon):
    return lambda steps, **options: count_regions(shared_daemon, marked(module_rig, steps), **options)


def assert_nested(run):
    assert (run.status, list(run.regions), run.messages) == (0, ["outer", "inner"], "")
    run.assert_faults("outer", 80, 16_000, 8 * SLACK)
    run.assert_faults("inner", 400, 8_000, 8 * SLACK)


def test_nested_regions_on_eight_threads(rig, start_daemon):
    assert_nested(count_regions(start_daemon(), marked(rig, NESTED)))


def test_markers_do_nothing_by_themselves(rig):
    for offer in [None, "", "nonsense", "1:0:0:0", f"{os.getpid()}:1:2:3"]:
        result = rig.run(*marked(rig, "end a begin NULL begin b threads 2 [ begin c ]"), env={"CPCD_REGIONS": offer})
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_only_the_regions_own_thread_and_time_count(count):
    run = count("pages 500 begin a pages 100 threads 1 [ pages 700 ] end a pages 500")
    run.assert_faults("a", 1, 100, 4 * SLACK)


def test_each_event_has_a_row(count):
    run = count("begin a pages 100 sleep 2 end a", events="page-faults:u,{major-faults:u,task-clock}")
    faults, major, clock = run.rows
    assert [row["event"] for row in run.rows] == ["page-faults:u", "major-faults:u", "task-clock"]
    assert major["count"] < 100 <= faults["count"] and clock["count"] > 0 and clock["elapsed_ns"] >= 2_000_000


def test_recursion_counts_each_call_and_each_event_once(count):
    run = count("begin a pages 100 begin b begin a pages 100 begin a pages 100 end a end a end b pages 100 end a")
    run.assert_faults("a", 3, 400)
    run.assert_faults("b", 1, 200)
    assert not run.messages


def test_deep_recursion(count):
    assert count("repeat 100000 [ begin a ] repeat 100000 [ end a ]").regions["a"]["calls"] == 100_000


def test_names_are_told_apart_by_their_text(count):
    run = count("names 200 names 100")
    assert [(name, row["calls"]) for name, row in run.regions.items()] == [
        (f"name-{i}", 1 + (i < 100)) for i in range(200)]


def test_any_text_is_a_name(module_rig, shared_daemon):
    names = ['a "b",\\\n\x1b[2J', "größe", "x" * 255]
    steps = [word for name in names for word in ["begin", name, "end", name]]
    run = count_regions(shared_daemon, [*marked(module_rig, ""), *steps, "end", "\x1b[2J"])
    assert list(run.regions) == names and "'?[2J' was ended but not begun" in run.messages


@pytest.mark.parametrize("name", ["NULL", "x" * 256], ids=["null", "long"])
def test_a_bad_name_is_reported(count, name):
    run = count(f"begin a begin {name} pages 100 end {name} end a")
    assert list(run.regions) == ["a"] and "a marker was ignored" in run.messages
    run.assert_faults("a", 1, 100)


@pytest.mark.parametrize("way", ["forks", "clones"])
def test_children_count_their_own_regions(count, way):
    run = count(f"begin a pages 100 end a {way} 3 [ begin a pages 1000 end a ] begin a pages 100 end a")
    run.assert_faults("a", 5, 3200, 4 * SLACK)


@pytest.mark.parametrize("child_ends", ["", "end open", "forks 1 [ end open ]"])
def test_a_region_that_is_open_at_a_fork_is_the_parents(count, child_ends):
    run = count(f"begin open pages 1000 forks 1 [ pages 5000 begin own pages 1000 end own {child_ends} ] end open")
    run.assert_faults("open", 1, 1000, 3 * SLACK)
    run.assert_faults("own", 1, 1000)
    assert not run.messages


def test_a_child_may_begin_what_its_parent_has_open(count):
    run = count("begin a forks 1 [ begin a pages 1000 end a end a ] end a")
    run.assert_faults("a", 2, 1000, 4 * SLACK)
    assert not run.messages


def test_threads_that_end_leave_their_slots_and_descriptors_to_others(count):
    """Otherwise there would be too few of either."""
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    run = count("repeat 100 [ threads 1 [ names 700 ] ]", preexec_fn=limit)
    assert {(row["calls"], row["state"]) for row in run.rows} == {(100, "exact")} and not run.messages


def test_a_crash_loses_only_open_regions(count):
    run = count("threads 2 [ begin done pages 100 end done ] begin cut pages 100 end cut begin open begin cut signal 9")
    assert run.status == 128 + signal.SIGKILL
    run.assert_faults("done", 2, 200)
    run.assert_lacks_calls("cut", 1, "unpaired-marker")
    run.assert_lacks_calls("open", 0, "unpaired-marker")
    assert run.regions["cut"]["low"] >= 100 and "'open' was begun and never ended, 1 time" in run.messages


@pytest.mark.parametrize("end", ["kill -9 $!; wait $!", ":"], ids=["killed", "left_running"])
def test_totals_are_whole_at_any_moment(module_rig, shared_daemon, end):
    """Each call has one fault, so torn totals would differ from each other, or from the calls."""
    steps = "pages 1 begin a pages 1 end a rest going repeat 20000 [ begin a pages 1 end a ]"
    script = f'exec 50< <(exec "$@" </dev/null 2>&1); read -r <&50; sleep 0.01; {end}'
    command = ["bash", "-c", script, "-", *marked(module_rig, steps)]
    for _ in range(5):
        first, second = count_regions(shared_daemon, command, "{page-faults:u,minor-faults:u}").rows
        assert 1 <= first["calls"] <= second["low"] == first["low"] <= first["calls"] + SLACK


def test_a_missing_end_costs_only_that_call(count):
    run = count("begin outer begin a pages 500 end outer begin outer begin a pages 100 end a end outer")
    run.assert_faults("outer", 2, 600)
    run.assert_lacks_calls("a", 1, "unpaired-marker")
    assert 100 <= run.regions["a"]["count"] <= 100 + SLACK


def test_crossed_ends_are_reported_once(count):
    run = count("repeat 3 [ begin a begin b pages 100 end a end b ]")
    run.assert_faults("a", 3, 300)
    run.assert_lacks_calls("b", 0, "unpaired-marker")
    (message,) = run.messages.splitlines()
    assert "'b' was still open when 'a' ended around it, 3 times" in message


def test_an_end_in_another_thread_is_reported(count):
    run = count("begin a threads 1 [ end a end typo ]")
    assert list(run.regions) == ["a"]
    for problem in ["'a' was begun and never ended", "'a' was ended but not begun", "'typo' was ended but not begun"]:
        assert problem in run.messages


def test_many_problems_make_few_lines(count):
    run = count(" ".join(f"end {i}" for i in range(100)))
    assert len(run.messages.splitlines()) == 21 and "80 more problems" in run.messages


def test_a_loop_that_never_ends_its_region_is_reported(count):
    run = count("repeat 1100000 [ begin a ]")
    assert run.regions["a"]["state"] == "waiting" and "a loop that misses cpcd_region_end()" in run.messages


def test_a_full_table_is_reported(count):
    """A child that ends with _exit() keeps its slots."""
    run = count("forks 66 [ names 1000 ]")
    assert sum(row["calls"] for row in run.rows) == 65536
    run.assert_lacks_calls("name-999", 65, "table-full")


@pytest.mark.parametrize("step", ["scribble-head 0", "scribble-head 255", "scribble-slots 1", "scribble-slots 255"])
def test_an_overwritten_table_is_refused(count, step):
    run = count(f"names 20 {step}")
    assert (run.status, run.regions) == (125, {}) and "has overwritten the table" in run.messages


def test_no_region_is_reported(count, shared_daemon):
    assert "never called cpcd_region_begin()" in count("pages 1").messages
    assert "no region was seen: mark some" in count_regions(shared_daemon, ["true"]).messages


WRAPPERS = {
    "shell": ["sh", "-c", '"$@"; exec "$@"', "-"],
    "closes_descriptors": ["/usr/bin/python3", "-c", "import subprocess as s,sys; [s.run(sys.argv[1:]) for _ in 'ab']"],
    "reuses_descriptors": ["bash", "-c", 'for i in {3..30}; do eval "exec $i>/dev/null"; done; "$@"; "$@"', "-"],
    "moves_away": ["sh", "-c", 'cd /; unset CPCD_SOCKET; "$@"; "$@"', "-"],
}


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_programs_below_a_wrapper(rig, daemon, wrapper):
    command = [*wrapper, *marked(rig, "begin a pages 1000 end a")]
    socket = os.path.relpath(daemon.socket, rig.home)
    run_of(rig.run("cpcctl", "--socket", socket, *stat_arguments(command))).assert_faults("a", 2, 2000)


@pytest.mark.root
def test_a_set_id_program_ignores_the_collector(rig, daemon):
    # It ends by a signal, since the leak sanitizer cannot look into a set-id program.
    name, steps = "tests/regions/marked-static", "begin a end a signal 9".split()
    run = count_regions(daemon, [rig.set_id_copy(name), *steps])
    assert (run.status, run.regions) == (128 + signal.SIGKILL, {}) and "not set-id" in run.messages
    assert list(count_regions(daemon, [rig.program(name), *steps]).regions) == ["a"]


@pytest.mark.root
def test_a_program_that_changes_its_user_keeps_the_mode_or_says_so(rig, daemon):
    command = marked(rig, f"become {NOBODY.uid} begin a pages 100 end a")
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    wrapped = ["setpriv", f"--reuid={NOBODY.uid}", f"--regid={NOBODY.gid}", "--clear-groups", *command]
    count_regions(daemon, wrapped, as_root=True, env=env).assert_faults("a", 1, 100)
    run = count_regions(daemon, wrapped, "page-faults", as_root=True, env=env)
    run.assert_lacks_calls("a", 0, "no-counter")
    assert "in another mode" in run.messages


def test_standalone(rig):
    rig.require_perf()
    temporary = rig.directory(ROOT)
    arguments = stat_arguments(marked(rig, NESTED))
    assert_nested(run_of(rig.run("cpcctl", "--standalone", *arguments, user=ROOT, env={"TMPDIR": temporary})))
    assert not os.listdir(temporary)


def test_without_descriptors_for_counters_the_daemon_is_asked(rig, daemon):
    command = ["prlimit", "--nofile=8", *marked(rig, NESTED)]
    run = count_regions(daemon, command, ",".join(["page-faults:u"] * 8), env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert_nested(run)


def test_without_the_direct_grant(rig):
    daemon = rig.daemon(allow("own-tasks"))
    if "direct" in daemon.connect(NOBODY).describe().grants:
        pytest.skip("everyone has the direct grant here")
    assert_nested(count_regions(daemon, marked(rig, NESTED)))


def test_a_refused_thread_is_reported(rig):
    rig.require_perf()
    steps = "begin a pages 100 end a begin b pages 100 end b" + " threads 1 [ begin a" * 4 + " end a ]" * 4
    run = count_regions(rig.daemon(max_bindings=3), marked(rig, steps))
    run.assert_faults("b", 1, 100)
    assert 1 <= run.regions["a"]["calls"] < 5 and "max-bindings" in run.messages
    run.assert_lacks_calls("a", run.regions["a"]["calls"], "no-counter")


def test_the_program_outlives_the_daemon(rig, daemon):
    steps = "begin a end a rest ready repeat 3 [ begin a sleep 2 end a ] rest done"
    stat = daemon.spawn("cpcctl", *stat_arguments(marked(rig, steps)))
    assert stat.read_line() == "ready\n"
    daemon.kill()
    result = stat.finish("\n\n")
    assert (result.returncode, result.stdout) == (125, "done\n") and "connection to cpcd is lost" in result.stderr


@pytest.mark.root
def test_estimates_on_the_msr_back_end_keep_their_bounds(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    command = marked(rig, "repeat 5 [ begin a rounds 100000 pages 100 end a ]")
    instructions, faults = count_regions(daemon, command, "instructions,faults").rows
    assert instructions["calls"] == 5 and 0 < instructions["count"]
    assert instructions["low"] <= instructions["count"] <= (instructions["high"] or instructions["count"])
    assert faults["state"] == "exact" and faults["count"] >= 500


def test_the_guard_of_cpp(rig, daemon):
    if not shutil.which("c++"):
        pytest.skip("there is no c++")
    library = Path(rig.program("client/libcpcd/libcpcd.so")).parent
    is_sanitized = b"__asan" in (library / "libcpcd.so").read_bytes()
    flags = ["-fsanitize=address,undefined"] * is_sanitized + [f"-L{library}", f"-Wl,-rpath,{library}", "-lcpcd"]
    subprocess.run(["c++", "-Wall", "-Wextra", "-Werror", f"-I{SOURCE_DIR}/client/libcpcd", "-o", rig.home / "example",
                    SOURCE_DIR / "docs/examples/regions.cpp", *flags], check=True)
    run = count_regions(daemon, [rig.home / "example"])
    assert [(name, row["calls"]) for name, row in run.regions.items()] == [("load", 1), ("touch", 2)]
    assert 0 < run.regions["load"]["count"] < run.regions["touch"]["count"]
