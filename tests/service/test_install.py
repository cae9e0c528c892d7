"""`meson install` to a private prefix, from a copy of the sources that is then deleted."""

import json
import os
import shutil

import pytest
from rig import ROOT, wait_until
from rig.stage import SOURCE_DIR, copy_sources

pytestmark = pytest.mark.slow

PROGRAM = """\
#include <cpcd.h>
#include <stdio.h>
int main(void) {
	struct cpcd_client *client;
	return cpcd_connect(NULL, &client) < 0 ? puts(cpcd_last_error()) : 0;
}
"""
EXPECTED = """
    bin/cpcd bin/cpcctl bin/cpcd-exporter libexec/cpcd/cputrack libexec/cpcd/cpustat
    include/cpcd.h include/libcpc.h lib/libcpcd.so.1 lib/libcpc.so.1
    lib/pkgconfig/cpcd.pc lib/pkgconfig/cpc.pc share/cpcd/cpcd.proto etc/cpcd/cpcd.conf etc/cpcd/exporter.conf
    lib/systemd/system/cpcd.socket lib/systemd/system/cpcd.service lib/systemd/system/cpcd-exporter.service
    lib/sysusers.d/cpcd.conf share/bash-completion/completions/cpcctl share/zsh/site-functions/_cpcctl
    lib/cpcd/libcpcd-preload.so share/cpcd/slurm/count.sbatch
""".split()
MANUALS = "man8/cpcd.8 man5/cpcd.conf.5 man1/cpcctl.1 man8/cpcd-exporter.8 man3/libcpcd.3".split()


@pytest.fixture(scope="module", name="prefix")
def installed_prefix(module_rig):
    rig = module_rig
    source, prefix, staged = rig.directory(ROOT) / "source", rig.directory(ROOT), rig.directory(ROOT)
    copy_sources(source)
    (prefix / "etc/cpcd").mkdir(parents=True)
    (prefix / "etc/cpcd/exporter.conf").write_text("# An operator's own.\n")

    def meson(*arguments):
        rig.run("meson", *arguments, cwd=source, user=ROOT, check=True, timeout=500)

    meson("setup", "build", f"--prefix={prefix}", "--libdir=lib", "-Dtests=disabled", "--buildtype=plain")
    # A trial first, so that a mistake does not reach this machine's own directories.
    meson("install", "-C", "build", "--destdir", staged)
    inside = staged / prefix.relative_to("/")
    assert [path for path in staged.rglob("*") if not (path.is_relative_to(inside) or path in inside.parents)] == []
    meson("install", "-C", "build")
    shutil.rmtree(source)
    return prefix


def test_everything_is_there_and_configuration_is_kept(prefix):
    manuals = [f"share/man/{page}" for page in MANUALS] if shutil.which("scdoc") else []
    assert [name for name in EXPECTED + manuals if not (prefix / name).exists()] == []
    assert (prefix / "etc/cpcd/exporter.conf").read_text() == "# An operator's own.\n"
    assert f"ExecStart={prefix}/bin/cpcd\n" in (prefix / "lib/systemd/system/cpcd.service").read_text()


def test_standalone_finds_its_daemon(rig, prefix):
    rig.require_perf()
    stat = ["--standalone", "stat", "--json", "-e", "page-faults", "--", *rig.command("pages 1000")]
    assert json.loads(rig.run(prefix / "bin/cpcctl", *stat, user=ROOT, check=True).stderr)["count"] >= 1000


@pytest.mark.parametrize("compiler, name", [("cc", "main.c"), ("c++", "main.cpp")])
def test_a_program_builds_with_pkg_config_alone(rig, prefix, compiler, name):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    rig.require_perf()
    state = rig.directory(ROOT)
    rig.spawn(prefix / "bin/cpcd", "--backend=perf", f"--socket={state}/socket", f"--state-dir={state}", user=ROOT)
    env = {"PKG_CONFIG_LIBDIR": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"}
    env["CPCD_SOCKET"] = state / "socket"
    wait_until(lambda: rig.run(prefix / "bin/cpcctl", "status", env=env).returncode == 0, "the installed daemon")
    (rig.home / name).write_text(PROGRAM)
    build = f"{compiler} -Wall -Werror -pedantic {name} $(pkg-config --cflags --libs cpcd) && ./a.out"
    rig.run("sh", "-c", build, env={**env, "CCACHE_DISABLE": 1}, check=True)


def test_python_finds_the_library_of_its_prefix(rig, prefix):
    (package,) = prefix.glob("lib/python3*/site-packages/cpcd")
    assert {path.name for path in (SOURCE_DIR / "client/python/cpcd").glob("*.*")} <= set(os.listdir(package))
    script = "import cpcd; print(open('/proc/self/maps').read())"
    maps = rig.run("/usr/bin/python3", "-c", script, env={"PYTHONPATH": package.parent}, check=True).stdout
    assert f"{prefix}/lib/libcpcd.so" in maps
