"""Uses of cpcd in a guest that has its packages installed, of whatever kind."""

SCRAPE = "busybox wget -qO- http://127.0.0.1:19109/metrics"

PYTHON_PROGRAM = """\
import cpcd, mmap
memory = mmap.mmap(-1, 3000 * mmap.PAGESIZE)
with cpcd.count("page-faults") as counts:
    for offset in range(0, len(memory), mmap.PAGESIZE):
        memory[offset] = 1
print(counts["page-faults"].count)
"""


def faults_of(guest, pages):
    (row,) = guest.rows(f"cpcctl stat --json -e page-faults -- workload pages {pages}", "user")
    assert (row["state"], row["mode"]) == ("exact", "user")
    return row["count"]


def check_each_client(guest):
    """Those that load a file from where the package has put it. The user gains the grant `direct`."""
    guest.write("/tmp/count.py", PYTHON_PROGRAM)
    assert 3000 <= int(guest.run("python3 /tmp/count.py", "user")) < 3100
    assert guest.attempt("workload try-perf 1 2", "user")[0] != 0
    guest.run("printf '[group user]\\nallow = direct\\n' >>/etc/cpcd/cpcd.conf && systemctl reload cpcd")
    guest.run("cpcctl exec -- workload try-perf 1 2", "user")
