"""The daemon does not use a socket or state path that someone else could redirect."""

import pytest
from checks import assert_serves
from rig import IS_ROOT, NOBODY, ROOT


def unsafe_directory(rig, flaw):
    if flaw in ("another user's", "group-writable") and not IS_ROOT:
        pytest.skip("needs root")
    directory = rig.directory(NOBODY if flaw == "another user's" else ROOT)
    directory.chmod({"world-writable": 0o777, "group-writable": 0o775}.get(flaw, 0o755))
    if flaw == "group-writable":
        rig.run("chgrp", NOBODY.gid, directory, user=ROOT, check=True)
    if flaw == "below a world-writable one":
        directory.chmod(0o777)
        directory = directory / "inner"
        directory.mkdir()
    return directory


FLAWS = ["world-writable", "group-writable", "another user's", "below a world-writable one"]


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_socket_in_an_unsafe_directory(rig, flaw):
    directory = unsafe_directory(rig, flaw)
    assert str(directory.parent) in rig.daemon(socket=directory / "sock", start=False).fail_to_start()
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("kind", ["symlink", "dangling symlink", "file"])
def test_a_socket_path_that_holds_something_else(rig, kind):
    directory = rig.directory(ROOT)
    precious, path = directory / "precious", directory / "sock"
    precious.write_text("keep me")
    precious.chmod(0o600)
    if kind == "file":
        path = precious
    else:
        path.symlink_to(precious if kind == "symlink" else directory / "nothing")
    assert str(path) in rig.daemon(socket=path, start=False).fail_to_start()
    assert (precious.read_text(), precious.stat().st_mode & 0o777) == ("keep me", 0o600)
    assert not (directory / "nothing").exists()


def test_a_socket_path_that_is_too_long(rig):
    directory = rig.directory(ROOT)
    assert "long" in rig.daemon(socket=directory / ("s" * 120), start=False).fail_to_start()
    assert list(directory.iterdir()) == []


def test_everyone_can_connect_whatever_the_umask(rig):
    assert_serves(rig.daemon(socket=rig.directory(ROOT) / "new" / "sock", options={"umask": 0o077}), NOBODY)


@pytest.mark.parametrize("flaw", [*FLAWS, "symlink"])
def test_an_unsafe_state_directory(rig, flaw):
    state_dir = directory = unsafe_directory(rig, flaw)
    if flaw == "symlink":
        state_dir = rig.directory(ROOT) / "state"
        state_dir.symlink_to(directory)
    model = rig.model()
    assert str(state_dir.parent) in rig.daemon(model=model, state_dir=state_dir, start=False).fail_to_start()
    assert list(directory.iterdir()) == [] and model.write_count() == 0
