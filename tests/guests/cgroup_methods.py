"""The two ways in which the perf back end counts a cgroup."""

import contextlib

METHODS = ["bpf", "kernel"]


@contextlib.contextmanager
def cgroups(guest, config, method, owner, *names):
    """New cgroups, and a new daemon that counts them by this method. Without the kernel's types it has no BPF."""
    paths = " ".join(f"/sys/fs/cgroup/{name}" for name in names)
    guest.run(f"mkdir {paths} && chown {owner} {paths}")
    if method == "kernel":
        guest.run("mount -t tmpfs hidden /sys/kernel/btf")
    try:
        guest.start_daemon(config)
        yield
        assert guest.rows("cpcctl info --json")[0]["cgroup_method"] == method
    finally:
        guest.attempt("umount /sys/kernel/btf")
        guest.wait_for(f"rmdir {paths}")


def count_rivals(guest, user, lengths):
    """Runs a loop of the given length in each cgroup, all at once. Gives each cgroup's row of user instructions."""
    # The software event must not make the hardware event seem to wait.
    stats = "".join(f"cpcctl stat --json -e page-faults,instructions:u -G {name} -- " for name in lengths)
    # Each waits in its cgroup until counting has begun.
    for name, length in lengths.items():
        guest.run(f"mkfifo -m 666 /tmp/go-{name} /tmp/done-{name}")
        steps = f"read x </tmp/go-{name}; probe loop {length}; echo >/tmp/done-{name}"
        guest.run(f"sh -c '{steps}' >/dev/null & echo $! >/sys/fs/cgroup/{name}/cgroup.procs")
    rows = guest.rows(f"{stats} sh -c 'for go in /tmp/go-*; do echo >$go; done; cat /tmp/done-*'", user)
    guest.run("rm /tmp/go-* /tmp/done-*")
    return dict(sorted((row["cgroup"].strip("/"), row) for row in rows if row["event"] == "instructions:u"))
