"""The project's Debian packages, for a guest to install."""

from archive import host
from rig.stage import SOURCE_DIR, copy_sources

# The dependencies are in the build machine's /usr, of which the guest's dpkg knows nothing.
INSTALL = "dpkg --force-depends --install"


def build_packages(directory, commit=None):
    """Of the working tree, or of a commit."""
    source = directory / "source"
    if commit:
        host("git", "archive", "--prefix=source/", f"--output={directory}/source.tar", commit, cwd=SOURCE_DIR)
        host("tar", "--extract", "--file=source.tar", cwd=directory)
    else:
        copy_sources(source)
    host("dpkg-buildpackage", "--build=binary", "--no-sign", "--jobs=auto", cwd=source)
    return sorted(path for path in directory.glob("*.deb") if "dbgsym" not in path.name)


def as_files(packages, directory):
    """The files of a guest that has each package as DIRECTORY/NAME.deb."""
    return {f"{directory}/{package.name.split('_')[0]}.deb": package for package in packages}
