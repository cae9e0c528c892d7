"""The project's image, built with buildah on a base that comes from the machine's own Debian archive."""

import os
import tempfile
from pathlib import Path

from archive import binary_sources, fetch, host
from guest import X86_MODULES
from rig.stage import SOURCE_DIR

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cpcd"
BUILDAH = ["buildah", "--root", CACHE / "images", "--runroot", CACHE / "images-run"]
BASE = "cpcd-base"


def make_base():
    with tempfile.TemporaryDirectory() as scratch:
        tarball = Path(scratch, "base.tar")
        slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
        host("mmdebstrap", "--variant=minbase", *slim, "bookworm", tarball, *binary_sources())
        container = host(*BUILDAH, "from", "scratch").strip()
        host(*BUILDAH, "add", container, tarball)
        host(*BUILDAH, "config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
        host(*BUILDAH, "commit", "--rm", container, BASE)


def build_image(name, archive):
    """Saves it, under that name, as an archive that a runtime can import. Layers are kept for the next build."""
    if f"/{BASE}\n" not in host(*BUILDAH, "images", "--format={{.Name}}"):
        make_base()
    options = ["--isolation=chroot", "--pull-never", "--layers", f"--build-arg=BASE={BASE}", "--tag=cpcd"]
    host(*BUILDAH, "bud", *options, "--file=etc/container/Containerfile", ".", cwd=SOURCE_DIR, timeout=3000)
    host(*BUILDAH, "push", "cpcd", f"docker-archive:{archive}:{name}")


def build_pause_image(name, archive):
    """What holds a pod's namespaces."""
    busybox = next(fetch("amd64", ("busybox-static",), X86_MODULES).glob("**/bin/busybox"))
    container = host(*BUILDAH, "from", "scratch").strip()
    host(*BUILDAH, "copy", container, busybox, "/sleep")
    host(*BUILDAH, "config", '--entrypoint=["/sleep", "inf"]', "--user=65535:65535", container)
    host(*BUILDAH, "commit", "--rm", container, f"docker-archive:{archive}:{name}")
