"""Runs the commands and builds the code that the README and the guides show, and holds the manuals to the programs."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from guides import Block, blocks
from rig import ALLOW_ALL, IS_ROOT, NOBODY, ROOT
from rig.stage import SOURCE_DIR

MANUALS = SOURCE_DIR / "docs/man"


def each_block(language, *more):
    cases = [pytest.param(block, id=block.place) for block in [*blocks(language), *more]]
    return pytest.mark.parametrize("block", cases)


def example_in(page):
    text = (MANUALS / f"{page}.scd").read_text().split("```\n")[1]
    return Block(page, "", set(), text.replace("\\\\", "\\"))


def options_in(text):
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z-]+|-[a-zA-Z](?![a-zA-Z]))", text))


def daemon_for(rig, block):
    """One that counts hardware events, if the block needs them."""
    if "pmu" in block.needs:
        try:
            rig.require_pmu()
        except pytest.skip.Exception:
            return rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    return rig.daemon(ALLOW_ALL)


def describe_library(rig, name):
    """Puts the built library's headers and a pkg-config file where the rig's users can read them."""
    directory = Path(rig.program(f"client/lib{name}/lib{name}.so")).parent
    for header in (SOURCE_DIR / f"client/lib{name}").glob("*.h"):
        shutil.copy(header, rig.home)
    # A sanitized library needs its runtime in the program.
    sanitize = "-fsanitize=address,undefined" if b"__asan" in (directory / f"lib{name}.so").read_bytes() else ""
    flags = f"Cflags: -I{rig.home}\nLibs: {sanitize} -L{directory} -Wl,-rpath,{directory} -l{name}\n"
    (rig.home / f"{name}.pc").write_text(f"Name: {name}\nDescription: built\nVersion: 0\n{flags}")


def run_script(rig, block, script):
    if not IS_ROOT:
        pytest.skip("the guides assume a daemon that runs as root")
    is_privileged = "root" in block.needs or "sudo " in script
    describe_library(rig, "cpcd")
    describe_library(rig, "cpc")
    shutil.copytree(SOURCE_DIR / "docs/examples", rig.home / "docs/examples")
    path = ":".join(str(Path(rig.program(name)).parent) for name in ["cpcctl", "cpcd", "cpcd-exporter"])
    env = {"PATH": f"{path}:/usr/bin:/bin", "PKG_CONFIG_PATH": rig.home, "ASAN_OPTIONS": "detect_leaks=0"}
    script = 'sudo() { "$@"; }\n' + script
    daemon_for(rig, block).run("bash", "-ec", script, env=env, user=ROOT if is_privileged else NOBODY, check=True)


@each_block("sh")
def test_commands(rig, block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for arguments in re.findall(r"\bcpcctl ((?:(?! -- | #|[|;&]).)*)", block.text.replace("\\\n", "")):
        words = shlex.split(arguments)
        command = [word for word in words if re.fullmatch("[a-z]+", word)][:1]
        known = rig.run("cpcctl", "--help").stdout + rig.run("cpcctl", *command, "--help", check=True).stdout
        assert options_in(" ".join(word for word in words if word.startswith("-"))) <= options_in(known)
    if block.needs <= {"pmu", "root"}:
        run_script(rig, block, block.text)


def form_of(output):
    """Without the numbers, their prefixes, the names of processes and the widths."""
    output = re.sub(r"\d[\d,.]*[kMG]?( [KMG]?/sec)?", lambda number: "N /sec" if number[1] else "N", output)
    return [re.sub(r"^((N )+)\w+$", r"\1NAME", " ".join(line.split())) for line in output.splitlines() if line]


def test_the_readme_shows_output_in_its_true_form(rig):
    rig.require_bpf()
    daemon, shown = rig.daemon(), (SOURCE_DIR / "README.md").read_text().split("```console\n")[1].split("```")[0]
    for _ in range(2):
        rig.workload().go("repeat 1000000 [ pages 10 sleep 1 1000 ]")
    examples = [example.split("\n", 1) for example in shown.split("$ cpcctl ")[1:]]
    assert [command.split()[0] for command, _ in examples] == ["stat", "top"]
    for command, output in examples:
        result = daemon.cpcctl(*command.split(), check=True)
        assert form_of(result.stdout + result.stderr) == form_of(output)


@each_block("c", example_in("libcpcd.3"))
def test_code(rig, block):
    (rig.home / "example.c").write_text(block.text)
    flags = f"$(pkg-config --cflags --libs {'cpc' if 'libcpc.h' in block.text else 'cpcd'})"
    is_program = "main(" in block.text
    script = f"cc -Wall -Werror {'' if is_program else '-c'} example.c {flags}"
    if is_program and block.needs <= {"pmu", "root"}:
        script += " && ./a.out"
    run_script(rig, block, script)


@each_block("ini", example_in("cpcd.conf.5"), example_in("cpcd-exporter.8"))
def test_configuration(rig, block):
    (rig.home / "example.conf").write_text(block.text)
    program = "cpcd-exporter" if "[exporter]" in block.text else "cpcd"
    rig.run(program, "--config", "example.conf", "--check-config", check=True)


@pytest.mark.parametrize("name", ["cpcd.conf", "examples/msr.conf", "exporter.conf"])
def test_shipped_configuration_with_its_commented_keys(rig, name):
    text = re.sub(r"^# ?(?=[a-z-]+ = |\[)", "", (SOURCE_DIR / "etc" / name).read_text(), flags=re.MULTILINE)
    (rig.home / "example.conf").write_text(text)
    rig.run("cpcd-exporter" if "exporter" in name else "cpcd", "--config=example.conf", "--check-config", check=True)


def manual(name):
    return (MANUALS / f"{name}.scd").read_text().replace("\\", "")


@pytest.mark.parametrize("program", ["cpcd", "cpcd-exporter"])
def test_the_manual_has_every_option(rig, program):
    options = options_in(rig.run(program, "--help", check=True).stdout)
    assert "--config" in options and options <= options_in(manual(f"{program}.8"))


def test_the_manual_has_every_key(rig):
    effective = rig.run("cpcd", "--config=/dev/null", "--check-config", check=True).stdout
    keys = set(re.findall(r"^([a-z-]+) =", effective, re.MULTILINE))
    assert "backend" in keys and {key for key in keys if f"*{key}*" not in manual("cpcd.conf.5")} == set()


def test_the_manual_has_every_metric():
    source = (SOURCE_DIR / "client/exporter/metrics.c").read_text()
    names = set(re.findall(r'"(cpcd_[a-z_]+)"', source) + re.findall(r'\{"([a-z_]+_total)"', source))
    assert "cpcd_up" in names and {name for name in names if name not in manual("cpcd-exporter.8")} == set()


def test_the_manual_has_every_function():
    functions = set(re.findall(r"\b(cpcd_\w+);", (SOURCE_DIR / "client/libcpcd/libcpcd.sym").read_text()))
    assert "cpcd_sample" in functions and functions - set(re.findall(r"\w+", manual("libcpcd.3"))) == set()
