"""The configuration as people save it, and its reload."""

import grp
import pwd

import pytest
from checks import ended, refused
from rig import CPUS, NOBODY, ROOT, allow, pb

CLEAN = """\
[daemon]
backend = perf
max-bindings = 77

[everyone]
allow = own-tasks kernel

[user root]
allow = cpus direct
"""

AS_SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "indentation": CLEAN.replace("\n", "\n\t  "),
    "letter case": CLEAN.upper().replace("ROOT", "root"),
    "commas": CLEAN.replace("tasks kernel", "tasks, kernel").replace("cpus direct", "cpus,direct,"),
    "# comments": CLEAN.replace("\n", "  # any-task\n"),
    "; comments": CLEAN.replace("\n", " ; any-task\n"),
    "no final newline": CLEAN.rstrip(),
    "no blanks": CLEAN.replace(" = ", "="),
    "blanks in a heading": CLEAN.replace("[user root]", "[ user  root ]"),
    "long value": CLEAN.replace("tasks kernel", "tasks" + " " * 300 + "kernel"),
    "long comments": CLEAN + "".join(f"#{'-' * size}allow = all\n" for size in [*range(190, 210), 1022, 1023, 4094]),
}


@pytest.fixture
def check(rig):
    def check(text):
        path = rig.home / "cpcd.conf"
        path.write_bytes(text.encode())
        return rig.run("cpcd", "--config", path, "--check-config")

    return check


@pytest.mark.parametrize("habit", AS_SAVED)
def test_it_means_the_same_as_a_clean_file(check, habit):
    clean, saved = check(CLEAN), check(AS_SAVED[habit])
    assert "77" in clean.stdout
    assert (saved.returncode, saved.stdout, saved.stderr) == (0, clean.stdout, "")


def test_the_effective_configuration_reads_back_as_itself(check):
    for text in ["", CLEAN]:
        effective = check(text).stdout
        assert "own-tasks" in effective and check(effective).stdout == effective


@pytest.mark.parametrize(
    "lines, culprit",
    [
        ("[daemon]\nsokcet = /x", "sokcet"),
        ("[everyone]\nallow = own-tasks kernal", "kernal"),
        ("[everyone]\ndeny = kernel", "deny"),
        ("\n[everybody]", "everybody"),
        ("\n[user]\nallow = all", "user"),
        ("[daemon]\nbackend = magic", "magic"),
        ("[daemon]\nmax-bindings = -1", "max-bindings"),
        ("[daemon]\nreserve = 2x", "reserve"),
        ("[daemon]\nmax-requests = 99999999999999999999999", "max-requests"),
        ("[everyone]\nkernel", ""),
        ("\n[everyone", ""),
        ("\nallow = all", ""),
        ("[everyone]\nallow = own-tasks\0 kernel", ""),
    ],
)
def test_a_mistake_is_an_error_with_its_line(check, lines, culprit):
    result = check("# a comment\n" * 40 + lines + "\n")
    assert result.returncode > 0
    message = result.stderr.partition("cpcd.conf")[2]
    assert "42" in message and culprit in message


@pytest.mark.parametrize("kind", ["user", "group"])
def test_an_unknown_account_is_a_warning(check, kind):
    result = check(f"[{kind} no-such-account]\nallow = all\n")
    assert result.returncode == 0 and "no-such-account" in result.stderr


def test_a_named_file_must_exist(rig):
    result = rig.run("cpcd", "--config", "missing.conf", "--check-config")
    assert result.returncode > 0 and "missing.conf" in result.stderr


def test_a_flag_beats_the_file(rig):
    quotas = rig.daemon(CLEAN, max_bindings=5).connect(NOBODY).describe().quotas
    assert [quota.limit for quota in quotas if "bindings" in quota.name] == [5]


@pytest.mark.root
def test_a_caller_has_the_union_of_its_sections(rig):
    user, group = pwd.getpwuid(NOBODY.uid).pw_name, grp.getgrgid(1).gr_name
    daemon = rig.daemon(f"{allow('')}[user {user}]\nallow = kernel\n[group {group}]\nallow = cpus\n")

    def grants(caller):
        return set(daemon.connect(caller).describe().grants) - {"direct"}

    assert grants(NOBODY) == {"kernel"}
    assert grants(NOBODY._replace(groups=(7, 1))) == {"kernel", "cpus"}
    assert grants(NOBODY._replace(uid=4242, gid=1)) == {"cpus"}
    assert grants(NOBODY._replace(uid=4242, groups=(*range(1000, 1500), 1))) == {"cpus"}
    assert grants(4242) == set()
    assert len(grants(ROOT)) == 6


def test_a_bad_reload_changes_nothing(rig):
    daemon = rig.daemon(allow("own-tasks own-cgroups"))
    client = daemon.connect(NOBODY)
    bound, grants = client.bind("page-faults:u", thread=client.peer.pid), client.describe().grants
    assert "kernal" in daemon.reload(allow("any-task") + "[user root]\nallow = kernal\n")
    assert client.describe().grants == daemon.connect(NOBODY).describe().grants == grants
    client.peer.do("pages 100")
    sample = client.sample(bound)
    assert sample.ended == pb.NOT_ENDED and sample.readings[0].count >= 100


@pytest.mark.root
def test_a_withdrawn_grant_ends_the_bindings_that_need_it(start_daemon):
    daemon = start_daemon(allow("own-tasks cpus kernel"))
    client = daemon.connect(NOBODY)
    own = client.bind("page-faults:u", thread=client.peer.pid)
    needy = [client.bind("cycles:u" if daemon.model else "page-faults:u", cpus=CPUS[:1])]
    needy += [client.bind(events, thread=client.peer.pid) for events in ["page-faults:k", "page-faults"]]
    daemon.reload(allow("own-tasks"))

    finals = [ended(client, bound) for bound in needy]
    for bound in needy:
        client.enable(bound)
    client.peer.do(f"cpu {CPUS[0]} pages 500")
    for bound, final in zip(needy, finals):
        assert final.ended == pb.WITHDRAWN and client.sample(bound).readings == final.readings
    assert client.sample(own).ended == pb.NOT_ENDED and client.counts(own)[0] >= 500
    with refused(pb.DENIED, "cpus"):
        client.bind("page-faults:u", cpus=[])
