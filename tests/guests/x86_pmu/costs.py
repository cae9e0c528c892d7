"""What a sample of four hardware events costs. A nanosecond of the guest is an instruction, in either mode."""

from machine import perf_stat

PROBE = "/build/tests/bench/probe pics"


def instructions(guest, rival):
    """For each call, less those of the loop around it. The least of some rounds has no interrupt."""

    def least(name):
        return min(guest.rows(f"{PROBE} 5 1000 {name}", "nobody")[0][name])

    return round(least(rival) - least("nothing"))


def instructions_without_cpcd(guest, rival):
    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    try:
        return instructions(guest, rival)
    finally:
        guest.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")


def system_calls(guest, rival, n_samples):
    """How many more a run makes for this many more samples, as root's perf sees."""
    guest.run("test -d /sys/kernel/tracing/events || mount -t tracefs tracefs /sys/kernel/tracing")
    event = "raw_syscalls:sys_enter"
    few, many = (
        perf_stat(guest, f"-e {event} busybox su nobody -c '{PROBE} 1 {n} {rival}'")[event] for n in (1, 1 + n_samples)
    )
    return int(many - few)
