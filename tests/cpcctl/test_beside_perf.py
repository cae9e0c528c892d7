"""Lines that people write for perf stat, run with both programs. The guests have the lines that need a PMU."""

import shutil

import pytest
from rig import ALLOW_ALL, CPUS, NOBODY, ROOT
from rig.side_by_side import assert_same_rows

pytestmark = pytest.mark.root

WORK = "$W pages 5000"
# The command tells the counter when to count, and waits for each acknowledgement.
STEERED = """bash -c '$W pages 3000; echo enable >&5; read -u 6 _; $W pages 5000; echo disable >&5; read -u 6 _
                      $W pages 3000'"""
FIFOS = "rm -f c a; mkfifo c a; exec 5<>c 6<>a;"

STEADY = [
    f"stat -e page-faults -- {WORK}",
    f"stat --event=faults --event minor-faults,major-faults {WORK}",
    f"stat -e task-clock,faults:u,faults:k,faults:uk {WORK}",
    f"stat -e '{{faults,minor-faults}}:u' {WORK}",
    f"stat -e '{{faults,cs}},{{faults,minor-faults}}' {WORK}",
    f"stat -g -e faults,minor-faults {WORK}",
    f"stat -e duration_time,user_time,system_time,faults {WORK}",
    f"stat -e 'software/config=2,name=my.faults/' {WORK}",
    f"stat -e \"software/config=2,period=100003,name='PAGE.FAULTS:X'/\" {WORK}",
    f"stat -e page-faults/period=1000/ {WORK}",
    f"stat -e faults:D,minor-faults:uD {WORK}",
    f"stat -e '{{faults,minor-faults}}:W' {WORK}",
    f"stat -e faults:H {WORK}",
    f"stat -e '{{faults,minor-faults}}:S' {WORK}",
    f"stat -e faults:p,minor-faults:upp {WORK}",
    f"stat --all-user -e faults,task-clock {WORK}",
    f"stat --all-kernel -e faults {WORK}",
    f"stat -r 3 -e faults {WORK}",
    f"stat --repeat=2 --table -e faults {WORK}",
    f"stat --no-big-num -e faults {WORK}",
    f"stat --scale -S --metric-no-group -e faults {WORK}",
    "stat -i -e faults $W pages 2000 forks 1 [ pages 5000 ]",
    "stat --no-inherit -e faults $W pages 2000 forks 1 [ pages 5000 ]",
    f"stat -r 2 --pre '$W pages 3000' --post '$W pages 3000' -e faults {WORK}",
    f"{FIFOS} stat -D -1 --control fd:5,6 -e faults -- {STEERED}",
    f"{FIFOS} stat --delay=-1 --control=fifo:c,a -e faults -- {STEERED}",
    f"stat --log-fd 3 -e faults {WORK} 3>&1 2>/dev/null",
    f"stat -o out -e faults {WORK} && cat out",
    f"rm -f out; stat --append --output out -e faults {WORK}; stat --append -o out -e faults {WORK}; cat out",
]
# Others' work, or the moment at which counting starts, is in these counts.
UNSTEADY = [
    "stat -a -e cs,faults true",
    f"stat -C {CPUS[0]} -e cs true",
    "stat -a -A -e cs,duration_time true",
    "stat -a --per-core -e cs,cpu-clock true",
    "stat -a --per-die -e cs,cpu-clock,duration_time true",
    "stat -a --per-socket -e cs,cpu-clock,duration_time true",
    "stat --all-cpus --per-node -e cs,cpu-clock true",
    f"stat --cpu {CPUS[0]} --per-socket -r 2 -e cs true",
    "stat -a -I 20 --interval-count 2 -e cs,duration_time",
    "stat -a --per-socket --interval-print 20 --interval-count 1 -e cs",
    "stat -a -I 60000 --summary -e cs true",
    "stat -a -I 60000 --summary --no-csv-summary -e cs true",
    "stat -a -D 10 -e cs sleep 0.3",
    "stat -D -1 -e faults true",
    "stat -p $$ -e faults true",
    "stat -t $$ -e faults true",
    "stat -a -e cs -G $G true",
    "stat -a --for-each-cgroup $G -e cs true",
    "stat --null true",
    "stat -n -r 2 true",
]
# The default sets of perf versions differ where there is a PMU.
WITHOUT_A_PMU = [
    f"stat $KEEP_GOING {WORK}",
    f"stat $KEEP_GOING -d {WORK}",
    f"stat $KEEP_GOING -d -d {WORK}",
    f"stat $KEEP_GOING -ddd -r 2 {WORK}",
    f"stat $KEEP_GOING --detailed -e faults,cycles:u {WORK}",
    f"stat $KEEP_GOING -e cycles,r5300c0,faults {WORK}",
]


@pytest.fixture(scope="module", name="run_both")
def both_programs(module_rig):
    rig = module_rig
    if not shutil.which("perf") or "version 6.1." not in rig.run("perf", "--version").stdout:
        pytest.skip("perf 6.1, whose columns these are, is not installed")
    daemon = rig.daemon(ALLOW_ALL)

    def run_both(line):
        env = {"W": rig.program("workload"), "LC_ALL": "C"}
        if "$G" in line:
            rig.require_perf_cgroups()
            env["G"] = rig.cgroup().name
        outputs = []
        for program, user, more in [(rig.program("cpcctl"), NOBODY, "--keep-going"), ("perf", ROOT, "")]:
            script = f"stat() {{ {program} stat -x ';' \"$@\"; }}; exec 2>&1; set -o pipefail; {line}"
            env["KEEP_GOING"] = more
            result = daemon.run("bash", "-c", script, user=user, env=env, cwd=rig.directory(user))
            assert result.returncode == 0, result.stdout
            outputs.append(result.stdout)
        return outputs

    return run_both


@pytest.mark.parametrize("line", STEADY)
def test_the_same_counts(run_both, line):
    assert assert_same_rows(*run_both(line)) > 0


@pytest.mark.parametrize("line", UNSTEADY)
def test_the_same_columns(run_both, line):
    ours, perfs = run_both(line)
    assert (";" in ours) != ("null" in line or " -n " in line)
    assert_same_rows(ours, perfs, steady=False)


@pytest.mark.parametrize("line", WITHOUT_A_PMU)
def test_the_same_marks(rig, run_both, line):
    rig.require_no_pmu()
    ours, perfs = run_both(line)
    assert assert_same_rows(ours, perfs) > 0 and "<not supported>" in ours and "cpcctl:" not in ours
