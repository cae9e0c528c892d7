"""Machines on paper: sysfs trees with the formats that Linux's drivers publish, and the catalogue's answers on them."""

import csv
import ctypes.util
import json
import subprocess
from types import SimpleNamespace

import pytest
from rig import BUILD_DIR

MODELESS, WIDE, PER_DOMAIN, PAIRED, SLOTS, NEEDS_SLOTS = (1 << bit for bit in range(6))
FIXED = 32

K8, K8_D, K8_E = "AuthenticAMD-15-5-A", "AuthenticAMD-15-1F-0", "AuthenticAMD-15-21-2"
FAMILY_10H = "AuthenticAMD-16-4-2"
ZEN1, ZEN2, ZEN3 = "AuthenticAMD-23-1-2", "AuthenticAMD-23-31-0", "AuthenticAMD-25-1-1"
ZEN4, ZEN5 = "AuthenticAMD-25-11-1", "AuthenticAMD-26-2-1"
P5, P5_MMX, P6, P6_MMX = "GenuineIntel-5-2-C", "GenuineIntel-5-4-3", "GenuineIntel-6-1-9", "GenuineIntel-6-8-3"
HASWELL, SKYLAKE_X, ICELAKE_X = "GenuineIntel-6-3C-3", "GenuineIntel-6-55-4", "GenuineIntel-6-6A-6"
SAPPHIRE_RAPIDS, ALDER_LAKE = "GenuineIntel-6-8F-8", "GenuineIntel-6-97-2"
CASCADE_LAKE, CLEARWATER_FOREST = "GenuineIntel-6-55-7", "GenuineIntel-6-DD-1"
PANTHER_LAKE, NOVA_LAKE = "GenuineIntel-6-CC-2", "GenuineIntel-18-1-0"
CORTEX_A57, NEOVERSE_N1, NEOVERSE_N2 = "0x00000000411fd070", "0x00000000413fd0c1", "0x00000000410fd490"
POWER9 = "0x004e1202"

SELECT = {"event": "config:0-7", "umask": "config:8-15", "edge": "config:18", "inv": "config:23"}
AMD_CORE = SELECT | {"event": "config:0-7,32-35", "cmask": "config:24-31"}
INTEL_CORE = SELECT | {
    "pc": "config:19",
    "any": "config:21",
    "cmask": "config:24-31",
    "offcore_rsp": "config1:0-63",
    "ldlat": "config1:0-15",
    "frontend": "config1:0-23",
}
INTEL_V6_CORE = INTEL_CORE | {"umask": "config:8-15,40-47", "eq": "config:36"}
METRICS = ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"]
TOPDOWN = {"slots": "event=0,umask=0x4"} | {name: f"event=0,umask={0x80 + i:#x}" for i, name in enumerate(METRICS)}
UNCORE = SELECT | {"thresh": "config:24-31"}
AMD_L3 = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "coreid": "config:42-44",
    "enallslices": "config:46",
    "enallcores": "config:47",
    "sliceid": "config:48-50",
    "threadmask": "config:56-57",
}
AMD_DF = {"event": "config:0-7,32-35,59-60", "umask": "config:8-15"}
AMD_DF_V2 = {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"}
ARM_CORE = {"event": "config:0-15", "long": "config1:0"}
POWER_CORE = {"event": "config:0-49", "pmcxsel": "config:0-7", "pmc": "config:16-19"}


class Sysfs:
    """Eight CPUs in two packages, which interleave as on many servers. Each package has two L3 caches."""

    def __init__(self, root):
        self.root, self.types, self.formats = root, {}, {}
        for cpu in range(8):
            package, cache = "0,2,4,6" if cpu % 2 == 0 else "1,3,5,7", f"{cpu % 4},{cpu % 4 + 4}"
            self.write(f"devices/system/cpu/cpu{cpu}/topology/package_cpus_list", package)
            self.write(f"devices/system/cpu/cpu{cpu}/cache/index3/shared_cpu_list", cache)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def add(self, name, formats, events=None, **files):
        self.types[name] = 4 if name in ("cpu", "cpu_core") else 10 + len(self.types)
        self.formats[name] = formats
        files["type"] = self.types[name]
        files |= {f"format/{field}": bits for field, bits in formats.items()}
        files |= {f"events/{event}": terms for event, terms in (events or {}).items()}
        for path, text in files.items():
            self.write(f"bus/event_source/devices/{name}/{path}", text)
        return self


class Machine:
    """With no sysfs tree, it has the PMUs of the msr back end."""

    def __init__(self, processor, sysfs=None, tables=""):
        self.argv = [BUILD_DIR / "tests/events/resolver", processor, sysfs.root if sysfs else "", tables]
        self.problems = []

    def resolve(self, specs):
        """An answer has `refusal` and `text`, or its first encoding's fields and `encodings`."""
        done = subprocess.run(self.argv, input="".join(f"{spec}\n" for spec in specs), capture_output=True, text=True)
        assert done.returncode == 0 and "runtime error" not in done.stderr, done.stderr
        self.problems = done.stderr.splitlines()
        answers = []
        for line in done.stdout.splitlines():
            answer = {"refusal": None, "text": "", "encodings": []} | json.loads(line)
            for encoding in answer["encodings"]:
                encoding |= {word: int(encoding[word]) for word in ("config", "config1", "config2")}
            first = answer["encodings"][0] if answer["encodings"] else {}
            answer["encodings"] = [SimpleNamespace(**encoding) for encoding in answer["encodings"]]
            answers.append(SimpleNamespace(**answer, **first))
        assert len(answers) == len(specs)
        return answers

    def encode(self, spec):
        (answer,) = self.resolve([spec])
        assert not answer.refusal, answer.text
        return answer

    def configs(self, specs):
        return {spec: answer.text or answer.config for spec, answer in zip(specs, self.resolve(list(specs)))}

    def refuses(self, spec, code, *words):
        (answer,) = self.resolve([spec])
        assert answer.refusal == code, answer
        assert all(word in answer.text for word in words), answer.text


def read_tsv(path):
    with open(path) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def pic_mask(numbers):
    return sum(1 << int(number) for number in numbers.split(","))


def require_libpfm():
    if b"libpfm.so.4" not in (BUILD_DIR / "tests/events/resolver").read_bytes() or not ctypes.util.find_library("pfm"):
        pytest.skip("built without libpfm4, or it is not installed")
