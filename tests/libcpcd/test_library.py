"""libcpcd against the daemon, and both libraries as a program meets them: headers, exports and dependencies."""

import errno
import mmap
import os
import re
import shutil
import struct
import subprocess

import pytest
from rig import ALLOW_ALL, BUILD_DIR, NOBODY, SOURCE_DIR, allow

HEADERS = {"libcpcd": ["cpcd.h"], "libcpc": ["libcpc.h", "libpctx.h"]}


@pytest.mark.root
def test_every_call(rig):
    rig.daemon(ALLOW_ALL).criterion("tests/libcpcd/test-api")


def test_the_example_counts(daemon):
    lines = daemon.run("tests/libcpcd/count", check=True).stdout.splitlines()
    counts = {event: int(count) for count, event in map(str.split, lines)}
    assert counts["page-faults"] > 0 and counts["task-clock"] > 0


def test_the_example_says_how_to_get_a_daemon(rig):
    result = rig.run("tests/libcpcd/count", env={"CPCD_SOCKET": rig.home / "absent"})
    assert result.returncode == 1 and "systemctl start cpcd" in result.stderr


def test_a_refused_connection_says_why(rig):
    rig.require_perf()
    daemon = rig.daemon(max_connections=2)
    survivor = daemon.spawn("tests/libcpcd/survivor", stdin=subprocess.PIPE)
    survivor.read_line()
    assert "max-connections" in daemon.run("tests/libcpcd/count").stderr


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_of_the_daemon(daemon, end):
    survivor = daemon.spawn("tests/libcpcd/survivor", stdin=subprocess.PIPE)

    def results(prompt="\n"):
        survivor.stdin.write(prompt)
        survivor.stdin.flush()
        return [int(word) for word in survivor.read_line().split()]

    assert results("") == [0, 0, 0, 0]
    getattr(daemon, end)()
    daemon.start()
    assert results() == [errno.ECONNRESET, errno.ECONNRESET, errno.EAGAIN, 0]
    assert results() == [errno.ECONNRESET, errno.ECONNRESET, 0, 0]
    assert survivor.finish().returncode == 0


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_lifeline_is_cut_at_the_daemons_end(rig, end):
    daemon = rig.daemon(allow("own-tasks direct"))
    client = daemon.connect(NOBODY, hello=False)
    assert list(client.hello("direct", "lifeline").features) == ["direct", "lifeline"]
    (fd,) = client.fds
    for change in [lambda: mmap.mmap(fd, 4), lambda: os.pwrite(fd, b"0000", 0), lambda: os.ftruncate(fd, 0)]:
        with pytest.raises(PermissionError):
            change()
    word = mmap.mmap(fd, 4, access=mmap.ACCESS_READ)
    assert not struct.unpack("I", word)[0] & 1 << 30
    getattr(daemon, end)()
    assert struct.unpack("I", word)[0] & 1 << 30


def test_the_lifeline_goes_only_to_those_who_may_sample_directly(rig):
    client = rig.daemon(allow("own-tasks")).connect(NOBODY, hello=False)
    has_lifeline = "lifeline" in client.hello("direct", "lifeline").features
    assert has_lifeline == bool(client.fds) == ("direct" in client.describe().grants)


def tool_output(*argv):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE).stdout


@pytest.mark.parametrize("library", HEADERS)
def test_exports_are_the_declared_calls(library):
    directory = SOURCE_DIR / "client" / library
    headers = [*(directory / header for header in HEADERS[library]), *directory.glob("illumos/sys/*.h")]
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^(?!typedef)[a-z].*?\b(\w+)\(", text, re.MULTILINE))
    declared |= set(re.findall(r"^CPC_CLOCK\((\w+)\)", text, re.MULTILINE))
    symbols = tool_output("nm", "-D", "--defined-only", BUILD_DIR / "client" / library / f"{library}.so.1")
    exported = {line.split()[2].partition("@")[0] for line in symbols.splitlines() if line.split()[1] != "A"}
    assert exported == declared | ({"pthread_create", "thrd_create"} if library == "libcpc" else set())


def test_libcpcd_needs_only_libc_and_protobuf_c():
    dynamic = tool_output("readelf", "-d", BUILD_DIR / "client/libcpcd/libcpcd.so.1")
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", dynamic))
    assert {name for name in needed if not re.match("ld-|ld64|lib(a|ub)san", name)} == {"libc", "libprotobuf-c"}
    assert re.search(r"SONAME.*\[libcpcd\.so\.1\]", dynamic)


@pytest.mark.parametrize("compiler, language, standard", [("cc", "c", "c99"), ("c++", "c++", "c++11")])
@pytest.mark.parametrize("library, header", [(name, header) for name in HEADERS for header in HEADERS[name]])
def test_a_header_compiles_alone(compiler, language, standard, library, header):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    flags = ["-x", language, f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    source = f"#include <{header}>\n#include <{header}>\n"
    subprocess.run([compiler, *flags, "-I", SOURCE_DIR / "client" / library, "-"], input=source, text=True, check=True)
