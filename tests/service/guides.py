"""
The fenced blocks of the README and the guides.

`sh` blocks are run, and so are the `$ ` lines of `console` blocks. `c` blocks are built, and `ini` blocks are checked
as configuration. A comment on the line before a block, such as <!-- needs: pmu -->, limits where it is run:

    pmu       on hardware counters, or else on the register model
    root      as root; a block that uses sudo needs no mark for that
    systemd   in the x86-64 guest, with the packages installed
    checkout  nowhere: it builds or tests the project
    example   nowhere: it has placeholders, or does not end

Wherever a block is not run, its syntax and its cpcctl options are still checked.
"""

import re
from typing import NamedTuple

from rig.stage import SOURCE_DIR

GUIDES = ["README.md", *(f"docs/{name}.md" for name in [
    "operating", "from-perf-stat", "libcpc", "why", "regions", "compare", "fleet", "kubernetes", "slurm"])]
NEEDS = {"pmu", "root", "systemd", "checkout", "example"}

_BLOCK = re.compile(r"^(?: *<!-- needs: ([^>]*?) -->\n+)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    place: str
    language: str
    needs: set
    text: str


def blocks(*languages):
    """A `console` block is given as the `sh` block of its commands."""
    found = []
    for guide in GUIDES:
        page = (SOURCE_DIR / guide).read_text()
        for match in _BLOCK.finditer(page):
            needs, language, text = set(re.findall(r"\w+", match[1] or "")), match[2], match[3]
            place = f"{guide}:{len(page[: match.start(2)].splitlines())}"
            assert needs <= NEEDS, f"{place}: unknown need"
            if language == "console":
                language, text = "sh", "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", text, re.MULTILINE))
            if language in languages:
                found.append(Block(place, language, needs, text))
    return found
