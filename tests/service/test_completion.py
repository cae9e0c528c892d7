"""Presses Tab in real shells."""

import os
import pty
import re
import select
import shutil
from pathlib import Path

import pytest
from rig.processes import PATIENCE
from rig.stage import SOURCE_DIR

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f". {BASH_COMPLETION}; . ./cpcctl.bash"),
    "zsh": (["zsh", "-fi"], "bindkey -e; cp *.zsh _cpcctl; fpath=($PWD $fpath); autoload compinit; compinit -D -u"),
}
COMPLETIONS = {
    "cpcctl li": "cpcctl list",
    "cpcctl stat --dry": "cpcctl stat --dry-run",
    "cpcctl stat -e context-sw": "cpcctl stat -e context-switches",
    "cpcctl stat --event=cycles:u,minor-f": "cpcctl stat --event=cycles:u,minor-faults",
    "cpcctl stat -M branch-miss-ra": "cpcctl stat -M branch-miss-rate",
    "cpcctl stat -e cycles:u -- cpcctl inf": "cpcctl stat -e cycles:u -- cpcctl info",
    "cpcctl stat -e software/config=2/,minor-f": "cpcctl stat -e software/config=2/,minor-faults",
    "cpcctl stat -e cs,MINOR-f": "cpcctl stat -e cs,minor-faults",
    "cpcctl stat -e cs,no-such": "cpcctl stat -e cs,no-such",
    "cpcctl stat --per-so": "cpcctl stat --per-socket",
}
# Names in both letter cases go on from these, so nothing can be added, and nothing may be lost.
AMBIGUOUS = ["cpcctl stat -e cs,p", "cpcctl stat -e cs,l", "cpcctl stat -e cs:u,faults,L", "cpcctl stat -G /,no"]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(rig, daemon, shell):
    if not shutil.which(shell) or (shell == "bash" and not os.path.exists(BASH_COMPLETION)):
        pytest.skip(f"{shell} or its completion is not installed")
    shutil.copy(SOURCE_DIR / f"etc/completions/cpcctl.{shell}", rig.home)
    argv, setup = SHELLS[shell]
    terminal, line = pty.openpty()
    rig.callback(os.close, terminal)
    env = {"PATH": f"{Path(rig.program('cpcctl')).parent}:/usr/bin:/bin", "HOME": rig.home, "TERM": "dumb"}
    daemon.spawn(*argv, env=env, stdin=line, stdout=line, stderr=line)
    os.close(line)

    def type_keys(keys):
        """Gives what the shell then prints between << and >>."""
        os.write(terminal, keys.encode())
        seen = ""
        while not (found := re.search(r"<<(.*)>>", seen)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096).decode()
        return found[1]

    type_keys(setup + "; show() { printf '\\74<%s>\\76\\n' \"$*\"; }; show\n")
    # Ctrl-A goes to the start of the line.
    assert {typed: type_keys(f"{typed}\t\x01show \n") for typed in COMPLETIONS} == COMPLETIONS
    for typed in AMBIGUOUS:
        assert type_keys(f"{typed}\t\x01show \n").lower().startswith(typed.lower())
