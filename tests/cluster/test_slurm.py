"""The recipe of docs/slurm.md, on a node with Debian's slurmctld and slurmd."""

import json
import re

import pytest
from debs import INSTALL, as_files
from guest import systemd_guest
from installed import SCRAPE
from rig import SOURCE_DIR

RECIPE = "/usr/share/cpcd/slurm"
TOTALS = "/var/log/cpcd-exporter/totals.jsonl"
SLURM = """\
ClusterName=test
SlurmctldHost=node-1
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
ProctrackType=proctrack/cgroup
SelectType=select/cons_tres
MailProg=/bin/true
MessageTimeout=100
BatchStartTimeout=100
NodeName=node-1 CPUs=1
PartitionName=all Nodes=node-1 Default=YES
"""
# A job's cgroup also has Slurm's own work in it, which varies from job to job.
SLURMS_VARIATION = 500


def run_block(guest, containing, user=None, **variables):
    """Runs the one shell block of the guide that has those words."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (SOURCE_DIR / "docs/slurm.md").read_text(), re.MULTILINE | re.DOTALL)
    (script,) = [block for block in blocks if containing in block]
    settings = "".join(f"{name}={value}\n" for name, value in variables.items())
    guest.write("/tmp/script", 'sudo() { "$@"; }\n' + settings + script)
    return guest.run("cd /tmp && bash -e script", user)


@pytest.fixture(scope="module", name="guest")
def slurm_node(tmp_path_factory, packages):
    files = {"etc/slurm/slurm.conf": SLURM, "etc/slurm/cgroup.conf": "", "etc/logrotate.d": None}
    files |= {"etc/hostname": "node-1", "etc/hosts": "127.0.0.1 localhost node-1\n", **as_files(packages, "opt")}
    files["etc/nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files\n"
    with systemd_guest(tmp_path_factory.mktemp("slurm"), files, memory_mib=1536) as guest:
        guest.run(f"{INSTALL} /opt/*.deb")
        # slurmd asks systemd for its cgroups over D-Bus.
        guest.run("rm /etc/systemd/system/dbus.* && systemd-sysusers dbus.conf && systemctl daemon-reload")
        guest.run("systemd-sysusers --inline 'u munge -' && mkdir -p /var/spool/slurmctld /var/spool/slurmd")
        guest.run("install -d -m 700 -o munge /etc/munge /var/lib/munge /var/log/munge")
        guest.run("mungekey && chown munge /etc/munge/munge.key")
        # Debian's links go through /etc/alternatives, which the guest lacks.
        guest.run("for name in slurmd slurmctld slurmstepd; do ln -sf $name-wlm /usr/sbin/$name; done")
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        guest.run("busybox ip address add 127.0.1.1/8 dev lo && systemctl start dbus munge")
        run_block(guest, "logrotate.d")
        guest.run("systemd-run --unit=controller slurmctld -D && systemctl start slurmd")
        guest.wait_for("sinfo --noheader --format=%T | grep -x idle || { journalctl -n 20; false; }")
        yield guest


def submit(guest, arguments):
    return guest.run(f"cd /tmp && sbatch --parsable --wait {arguments}", "user").strip()


def total_of(guest, job):
    guest.wait_for(f"""grep -q '"slurm_job":"{job}"' {TOTALS}""")
    rows = map(json.loads, run_block(guest, "job-total.jq", JOB=job).splitlines())
    (row,) = [row for row in rows if row["event"] == "page-faults"]
    assert (row["state"], row["lines"]) == ("exact", 1)
    return row["count"]


def faults_of_task(guest, job, task):
    (row,) = [row for row in guest.rows(f"cat /tmp/cpcd-{job}.{task}.json") if row["event"] == "page-faults"]
    assert row["state"] == "exact"
    return row["count"]


def test_the_user_gets_each_task_and_the_operator_the_total(guest):
    assert guest.attempt("workload try-perf 1 2", "user")[0] != 0
    script = f"--overcommit --ntasks=2 {RECIPE}/count.sbatch workload pages"
    small, large = submit(guest, f"{script} 1000"), submit(guest, f"{script} 51000")
    for task in 0, 1:
        assert faults_of_task(guest, large, task) - faults_of_task(guest, small, task) == pytest.approx(50000, abs=10)
    assert total_of(guest, large) - total_of(guest, small) == pytest.approx(100000, abs=SLURMS_VARIATION)
    assert total_of(guest, large) > faults_of_task(guest, large, 0) + faults_of_task(guest, large, 1)


def test_the_guides_commands_for_users(guest):
    assert "page-faults" in run_block(guest, "count.sbatch", "user")


def test_a_running_job_has_its_name_and_a_cancelled_one_its_total(guest):
    job = guest.run("cd /tmp && sbatch --parsable --wrap 'workload pages 30000 print done sleep 1 900000000'", "user")
    job = job.strip()
    guest.wait_for(f"grep done /tmp/slurm-{job}.out")
    guest.wait_for(f"""{SCRAPE} | grep '^cpcd_cgroup_info.*slurm_job="{job}"'""")
    guest.run(f"scancel {job}", "user")
    assert total_of(guest, job) > 30000


def test_totals_are_found_after_rotation(guest):
    jobs = []
    for _ in range(3):
        jobs.append(submit(guest, "--wrap 'workload pages 20000'"))
        count = total_of(guest, jobs[-1])
        guest.run("logrotate --force --state /tmp/rotated /etc/logrotate.d/cpcd")
    guest.run(f"test -e {TOTALS}.3.gz")
    rows = [json.loads(line) for job in jobs for line in run_block(guest, "job-total.jq", JOB=job).splitlines()]
    counts = [row["count"] for row in rows if row["event"] == "page-faults"]
    assert len(counts) == 3 and counts[-1] == count and min(counts) > 20000
