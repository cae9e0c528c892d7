"""Kernels, libraries and sources for the guests, from the Debian archive that apt is set up for. Installs nothing."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from rig.stage import BUILD_DIR

CACHE = BUILD_DIR / "guests"


def host(*argv, timeout=900, **options):
    """Runs a command on the build machine, and gives its output."""
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == 0, f"{argv} failed:\n{result.stdout[-6000:]}{result.stderr[-6000:]}"
    return result.stdout


def _private_apt(architecture, state):
    """Options for an apt that has its own lists, and believes that nothing is installed."""
    for directory in ["lists/partial", "archives/partial"]:
        (state / directory).mkdir(parents=True)
    (state / "status").touch()
    # The machine's own hooks, such as a container's "apt clean", act on its own directories.
    (state / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "Debug::NoLocking": "true",
        "Dir::Cache": state,
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
    }
    return ["-c", state / "apt.conf", *(f"-o{name}={value}" for name, value in settings.items())]


def _make_links_relative(root):
    for link in root.rglob("*"):
        if link.is_symlink() and (target := os.readlink(link)).startswith("/"):
            link.unlink()
            link.symlink_to(os.path.relpath(root / target[1:], link.parent))


def _keep_kernel(unpacked, root, modules):
    (image,) = unpacked.glob("boot/vmlinuz-*")
    image.rename(root / "vmlinuz")
    for module in unpacked.rglob("*.ko*"):
        if module.name.split(".")[0] in modules:
            kept = root / str(module.relative_to(unpacked)).removeprefix("usr/")
            kept.parent.mkdir(parents=True, exist_ok=True)
            module.rename(kept)


def fetch(architecture, packages, modules=()):
    """A cached directory with `vmlinuz`, the named modules, and the files of `packages` and all that they need."""
    digest = hashlib.sha256(repr((packages, modules)).encode()).hexdigest()[:8]
    cached = CACHE / f"{architecture}-{digest}"
    if cached.exists():
        return cached
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        state, root = Path(scratch), Path(scratch) / "root"
        state.chmod(0o755)
        root.mkdir()
        apt = _private_apt(architecture, state)
        host("apt-get", *apt, "update")
        host("apt-get", *apt, "install", "--download-only", "--yes", *packages)
        for package in state.glob("archives/*.deb"):
            host("dpkg-deb", "--extract", package, root)
        _make_links_relative(root)

        kernel = re.search(r"linux-image-\d\S+", host("apt-cache", *apt, "depends", f"linux-image-{architecture}"))[0]
        host("apt-get", *apt, "download", kernel, cwd=state)
        host("dpkg-deb", "--extract", *state.glob("*.deb"), state / "kernel")
        _keep_kernel(state / "kernel", root, modules)
        shutil.rmtree(root / "usr/share/doc")
        with contextlib.suppress(OSError):  # Another run has fetched the same meanwhile.
            root.rename(cached)
    return cached


def _debian_sources(kind, apt):
    fields = ["--format", kind + " $(REPO_URI) $(RELEASE) $(COMPONENT)", "Origin: Debian", "Created-By: Packages"]
    return host("apt-get", *apt, "indextargets", *fields)


def binary_sources():
    """The lines of a sources.list for the places where apt finds Debian's binaries."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        apt = _private_apt("amd64", Path(scratch))
        host("apt-get", *apt, "update")
        return _debian_sources("deb", apt).splitlines()


def fetch_source(package, directory):
    """Unpacks a source package below an empty directory. It comes from wherever apt finds Debian's binaries."""
    state = directory / "apt"
    apt = _private_apt("amd64", state)
    host("apt-get", *apt, "update")
    (state / "sources.list").write_text(_debian_sources("deb-src", apt))
    apt += [f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=/dev/null"]
    host("apt-get", *apt, "update")
    host("apt-get", *apt, "source", package, cwd=directory)
    return next(path for path in directory.glob(f"{package}-*") if path.is_dir())
