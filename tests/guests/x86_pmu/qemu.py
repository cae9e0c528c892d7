"""Debian's QEMU, with calls to the PMU of pmu.c added. It is built once, and kept in the user's cache directory."""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from archive import fetch_source, host
from rig.stage import BUILD_DIR

HEADER = Path(__file__).with_name("pmu.h")
LIBRARY = BUILD_DIR / "tests/guests/libx86pmu.so"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cpcd"

DEVICES = ("I440FX", "VIRTIO_PCI", "VIRTIO_9P", "SERIAL_ISA")
OPTIONS = (
    *("--target-list=x86_64-softmmu", "--without-default-features", "--without-default-devices"),
    *("--with-devices-x86_64=rig", "--enable-tcg", "--enable-virtfs", "--enable-attr", "--enable-cap-ng"),
    *("--enable-fdt=system", "--disable-install-blobs", "--with-git-submodules=ignore", "--disable-debug-info"),
    *("--disable-werror", "--cc=gcc"),
)

# QEMU lets only device accesses look at the instruction count, so both readers pass for one.
EMULATOR = """
#include "hw/i386/apic_internal.h"
#include "sysemu/cpu-timers.h"
static QEMUTimer *pmu_timer;
static uint64_t pmu_instructions(void) {
    int before = first_cpu->can_do_io;
    first_cpu->can_do_io = 1;
    uint64_t count = icount_get_raw();
    first_cpu->can_do_io = before;
    return count;
}
static void pmu_timer_fired(void *unused) { pmu_wake(); }
static void pmu_wake_within(uint64_t ns) {
    int before = first_cpu->can_do_io;
    first_cpu->can_do_io = 1;
    if (!pmu_timer) pmu_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, pmu_timer_fired, NULL);
    timer_mod_anticipate_ns(pmu_timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + ns);
    first_cpu->can_do_io = before;
}
static void pmu_interrupt(bool then_mask) {
    uint32_t *entry = &APIC_COMMON(X86_CPU(first_cpu)->apic_state)->lvt[APIC_LVT_PERFORM];
    if (*entry & APIC_LVT_MASKED) return;
    if (then_mask) *entry |= APIC_LVT_MASKED;
    cpu_interrupt(first_cpu, CPU_INTERRUPT_NMI);
}
static void __attribute__((constructor)) pmu_start(void) {
    static const struct pmu_emulator emulator = {pmu_instructions, pmu_wake_within, pmu_interrupt};
    pmu_attach(&emulator);
}
"""
ANSWER = """uint64_t answer;
if (%s(env->regs[R_ECX], &answer)) { env->regs[R_EAX] = (uint32_t)answer; env->regs[R_EDX] = answer >> 32; return; }
"""
CPUID = """uint32_t answer[] = {eax, ebx, ecx, edx};
pmu_cpuid(env->regs[R_EAX], answer);
eax = answer[0], ebx = answer[1], ecx = answer[2], edx = answer[3];
"""
INCLUDE = r'#include "cpu.h"\n()'

# A file below target/i386, a pattern, and the text that takes the place of its group.
EDITS = (
    ("cpu.h", r"\n()[^\n]*~HF_CPL_MASK\) \| cpl", "{ extern void pmu_enter_level(int); pmu_enter_level(cpl); }\n"),
    ("helper.h", r"(DEF_HELPER\w+\(rdpmc,[^\n]*)", "DEF_HELPER_1(rdpmc, void, env)"),
    ("tcg/misc_helper.c", INCLUDE, '#include "pmu.h"\n'),
    ("tcg/misc_helper.c", r"cpu_x86_cpuid\(.*?;\n()", CPUID),
    ("tcg/misc_helper.c", r"(G_NORETURN )void helper_rdpmc", ""),
    ("tcg/misc_helper.c", r"SVM_EXIT_RDPMC.*?\n()", ANSWER % "pmu_read_pmc"),
    ("tcg/sysemu/misc_helper.c", INCLUDE, '#include "pmu.h"\n' + EMULATOR),
    ("tcg/sysemu/misc_helper.c", r"helper_wrmsr.*?()switch", "if (pmu_write_msr(env->regs[R_ECX], val)) return;\n"),
    ("tcg/sysemu/misc_helper.c", r"helper_rdmsr.*?()switch", ANSWER % "pmu_read_msr"),
    ("tcg/sysemu/meson.build", r"^()", "i386_softmmu_ss.add(declare_dependency(link_args: ['-L.', '-lx86pmu']))\n"),
    # Instructions are counted a block at a time, so a read of a PIC must end its block.
    ("tcg/translate.c", r"gen_helper_rdmsr.*?;()", " s->base.is_jmp = DISAS_TOO_MANY;"),
    ("tcg/translate.c", r"gen_helper_rdpmc.*?(DISAS_NORETURN)", "DISAS_TOO_MANY"),
)


def _edit(source):
    for name, pattern, text in EDITS:
        path = source / "target/i386" / name
        code = path.read_text()
        place = re.search(pattern, code, re.DOTALL)
        assert place, f"{source.name} has no {pattern!r} in {name}; the edits were written for QEMU 7.2"
        path.write_text(code[: place.start(1)] + text + code[place.end(1):])
    shutil.copy(HEADER, source / "target/i386")
    (source / "configs/devices/x86_64-softmmu/rig.mak").write_text("".join(f"CONFIG_{name}=y\n" for name in DEVICES))


def _build(scratch):
    source = fetch_source("qemu", scratch)
    _edit(source)
    (build := source / "rig").mkdir()
    shutil.copy(LIBRARY, build)
    env = {"PATH": "/usr/bin:/bin"}
    host("../configure", *OPTIONS, cwd=build, env=env)
    host("ninja", "qemu-system-x86_64", cwd=build, env=env, timeout=1800)
    return build / "qemu-system-x86_64"


def emulator():
    """The start of a command line. A change of pmu.c needs no new QEMU."""
    digest = hashlib.sha256(repr((EDITS, DEVICES, OPTIONS, HEADER.read_text())).encode()).hexdigest()[:8]
    program = CACHE / f"qemu-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                _build(Path(scratch)).rename(program)
    firmware = ["-L", "/usr/share/seabios", "-L", "/usr/share/qemu"]
    return ["env", f"LD_LIBRARY_PATH={LIBRARY.parent}", program, *firmware]
