"""Runs the benchmarks that its arguments name. tests/bench/run prepares for it."""

import argparse
import os
import platform
import re
import resource
import sys
import traceback
from pathlib import Path

import pytest

import cgroups
import estimates
import neighbours
import rdpmc
import regions
import registers
import sampling
import scrapes
import soak
import startup
import unmodified
from harness import Bench, Report
from rig import CPUS, IS_ROOT

DEFAULT = [
    startup.stat, startup.idle, startup.tables,
    sampling.direct, rdpmc.rdpmc, sampling.reply, sampling.bind, sampling.clients,
    regions.regions, regions.regions_rdpmc, unmodified.unmodified,
    neighbours.stalls, neighbours.crowded,
    cgroups.switches, scrapes.cgroup_scrape, scrapes.cpu_scrape,
    registers.ticks, registers.cpus, registers.latency, estimates.estimates,
]
BY_NAME = {benchmark.__name__.replace("_", "-"): benchmark for benchmark in [*DEFAULT, scrapes.pods, soak.soak]}
EXIT_AFTER_HELP = 3


def parse_arguments():
    names = "\n".join(f"  {name:15}{benchmark.__doc__}" for name, benchmark in BY_NAME.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run", usage="%(prog)s [NAME...] [--quick]\n       %(prog)s soak [SECONDS]", add_help=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"names (by default all but pods and soak):\n{names}",
        description="Needs root. Exits with 1 if a measurement fails; a missed target is only reported.")
    parser.add_argument("names", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--quick", action="store_true", help="take a fifth of the rounds")
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if arguments.help:
        parser.print_help()
        sys.exit(EXIT_AFTER_HELP)
    arguments.soak_seconds = 60 if arguments.quick else 600
    if arguments.names[-2:-1] == ["soak"] and arguments.names[-1].isdecimal():
        arguments.soak_seconds = int(arguments.names.pop())
    for name in arguments.names:
        if name not in BY_NAME:
            parser.error(f"there is no benchmark '{name}'; the names are {', '.join(BY_NAME)}")
    if not IS_ROOT:
        parser.error("counting whole CPUs and making cgroups need root; run this with sudo")
    return arguments


def describe_machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(CPUS)} CPUs, Linux {platform.release()}, "
            f"load average {os.getloadavg()[0]:.1f}")


def main():
    arguments = parse_arguments()
    if arguments.check_arguments:
        return 0
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    sys.stdout.reconfigure(line_buffering=True)
    print(describe_machine())
    report, skipped, failed = Report(), [], []
    for name in arguments.names or list(BY_NAME)[:len(DEFAULT)]:
        print(f"\n{name}: {BY_NAME[name].__doc__}")
        try:
            with Bench(arguments.quick, arguments.soak_seconds) as bench:
                BY_NAME[name](bench, report)
        except pytest.skip.Exception as reason:
            print(f"  skipped: {reason}")
            skipped.append(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    print(f"\ntargets met: {report.n_met}; missed: {report.n_missed}; "
          f"skipped: {', '.join(skipped) or 'none'}; failed: {', '.join(failed) or 'none'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
