"""The model itself: it counts, it objects to what it should, msr-tools agrees with it, and it leaves nothing behind."""

import errno
import os
import shutil
import signal
import struct
import threading
import time
from pathlib import Path

import pytest
from register_model import RegisterModel
from rig import BUILD_DIR, CPUS, ROOT, wait_until

USER, KERNEL, INTERRUPT, ENABLE = 1 << 16, 1 << 17, 1 << 20, 1 << 22
ON = USER | KERNEL | ENABLE
MERGE = 0xF004000FF


def read(model, cpu, address):
    with open(model.device_root / str(cpu) / "msr", "rb", buffering=0) as device:
        return struct.unpack("<Q", os.pread(device.fileno(), 8, address))[0]


def write(model, cpu, address, value):
    with open(model.device_root / str(cpu) / "msr", "r+b", buffering=0) as device:
        os.pwrite(device.fileno(), struct.pack("<Q", value), address)


def error_of(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0


@pytest.mark.parametrize("processor, writes, counter, config, mode", [
    ("k8", {0xC0010001: 0x76 | ON}, 0xC0010005, 0x76, "all"),
    ("zen3", {0xC0010001: 0xC0 | USER | ENABLE}, 0xC0010203, 0xC0, "user"),
    ("zen4", {0xC001020A: 0xC2 | KERNEL | ENABLE, 0xC0000301: 1 << 5}, 0xC001020B, 0xC2, "kernel"),
    ("skylake", {0x189: 0x412E | ON, 0x38F: 1 << 3}, 0xC4, 0x412E, "all"),
    ("skylake", {0x38D: 0x20, 0x38F: 1 << 33}, 0x30A, 0x3C, "user"),
    ("p6", {0x187: 0xC0 | USER, 0x186: ENABLE}, 0xC2, 0xC0, "user"),
    ("p5", {0x11: (0x16 | 0x40) << 16}, 0x13, 0x16, "kernel"),
])
def test_a_pic_counts_once_its_last_enable_is_set(rig, processor, writes, counter, config, mode):
    model = rig.model(processor, cpus=[3])
    at_rest = read(model, 3, counter)
    for address, value in writes.items():
        assert read(model, 3, counter) == at_rest
        write(model, 3, address, value)
    outer_start, start, inner_start = model.truth(config, mode), read(model, 3, counter), model.truth(config, mode)
    time.sleep(0.005)
    inner_end, end, outer_end = model.truth(config, mode), read(model, 3, counter), model.truth(config, mode)
    assert 0 < inner_end - inner_start <= (end - start) % 2**40 <= outer_end - outer_start
    assert end < at_rest, "it starts near its wrap"
    assert len(model.running()) == 1
    assert [(entry.address, entry.value) for entry in model.writes()] == list(writes.items())


@pytest.mark.parametrize("processor, writes, complaint", [
    ("zen3", [(0, 0xC0010200, 0)], "someone else holds"),
    ("zen3", [(0, 0xC0010004, 0)], "someone else holds"),
    ("zen3", [(0, 0xC0010202, 0x76 | ON | INTERRUPT)], "interrupt"),
    ("zen3", [(0, 0xC0010202, 1 << 21)], "reserved"),
    ("zen3", [(0, 0xC0000301, 1)], "no such register"),
    ("zen3", [(0, 0xC0010204, 0x03 | ON)], "merge"),
    ("zen3", [(0, 0xC0010206, MERGE), (0, 0xC0010204, 0x03 | ON), (0, 0xC0010206, 0)], "merge"),
    ("zen3", [(0, 0xC0010240, 0x07 | ENABLE), (1, 0xC0010240, 0x47 | ENABLE)], "through CPU 0"),
    ("zen4", [(0, 0xC0000301, 0x2)], "someone else holds"),
    ("k8", [(0, 0xC0010001, 1 << 32)], "reserved"),
    ("fam10h", [(0, 0xC0010001, 0xE0 | ON), (1, 0xC0010001, 0xE1 | ON)], "northbridge"),
    ("fam15h", [(0, 0xC0010206, 0x76 | ON)], "cannot count"),
    ("skylake", [(0, 0x38D, 0x003)], "someone else holds"),
    ("skylake", [(0, 0x38D, 0x0BB)], "interrupt"),
    ("skylake", [(0, 0x390, 1 << 33)], "someone else holds"),
    ("skylake", [(0, 0xC1, 0x80000000)], "sign-extended"),
    ("skylake", [(0, 0x186, 0x1B7 | ON)], "before its extra register"),
    ("skylake", [(0, 0x1A6, 1), (0, 0x186, 0x1B7 | ON), (0, 0x1A6, 2)], "changes the extra register"),
    ("alderlake", [(0, 0x18D, 0), (1, 0x18D, 0)], "CPU 1, 0x18d = 0x0: there is no such register"),
    ("p6", [(0, 0x187, 0x14 | USER)], "cannot count"),
    ("p5", [(0, 0x11, 0x96 << 16)], "someone else holds"),
])
def test_only_the_last_write_is_careless(rig, processor, writes, complaint):
    model = rig.model(processor, cpus=[0, 1], watchdog=True)
    for entry in writes:
        assert model.take_complaints() == []
        assert error_of(write, model, *entry) in (0, errno.EIO)
    assert complaint in model.take_complaints()[0]


def test_a_careless_write_fails_the_block(rig):
    rig.model()
    with pytest.raises(AssertionError, match="overflow interrupt"), RegisterModel(BUILD_DIR, "zen3", [0]) as model:
        write(model, 0, 0xC0010200, INTERRUPT)


@pytest.mark.root
def test_one_event_follows_real_page_faults(rig):
    model, cpu = rig.model(), CPUS[-1]
    if not model.sees_faults(cpu):
        pytest.skip("the model cannot watch a whole CPU here")
    write(model, cpu, 0xC0010201, 0)
    before = model.truth(model.fault_config, "user", cpu)
    write(model, cpu, 0xC0010200, model.fault_config | USER | ENABLE)
    rig.run(*rig.command(f"cpu {cpu} pages 5000"), check=True)
    assert 5000 <= read(model, cpu, 0xC0010201) <= model.truth(model.fault_config, "user", cpu) - before


@pytest.mark.root
def test_msr_tools_agree(rig):
    search_path = os.environ["PATH"] + ":/usr/sbin"
    if not shutil.which("rdmsr", path=search_path):
        pytest.skip("msr-tools is not installed")
    if rig.run("unshare", "--mount", "true", user=ROOT).returncode:
        pytest.skip("cannot make a mount namespace here")
    model = rig.model("skylake", cpus=[2, 5], watchdog=True)
    write(model, 5, 0x187, 0x4300C4)
    write(model, 5, 0x4C2, 0x123456789AB)
    # The tmpfs hides this machine's own devices. Only rdmsr is run, so nothing could be written to those anyway.
    script = f"""mount -t tmpfs none /dev && mkdir /dev/cpu && mount --bind {model.device_root} /dev/cpu &&
                 rdmsr -p 5 0x187 && rdmsr -p 5 0xc2 && rdmsr -p 2 0x187 && rdmsr -a 0x38d && ! rdmsr -p 2 0x18a"""
    result = rig.run("unshare", "--mount", "sh", "-c", script, user=ROOT, env={"PATH": search_path}, check=True)
    assert result.stdout.split() == ["4300c4", "123456789ab", "0", "b0", "b0"]


def test_faults_give_the_errors_of_the_msr_driver(rig):
    model = rig.model(cpus=[0, 1])
    model.fail("write", errno.EPERM, cpu=0)
    assert [error_of(write, model, cpu, 0xC0010201, 7) for cpu in (0, 1)] == [errno.EPERM, 0]
    assert read(model, 0, 0xC0010201) != 7
    with open(model.device_root / "1" / "msr", "rb", buffering=0) as device:
        model.set_online(1, False)
        assert error_of(os.pread, device.fileno(), 8, 0xC0010201) == errno.ENXIO
        assert os.listdir(model.device_root) == ["0"] and error_of(read, model, 1, 0x10) == errno.ENOENT
        model.set_online(1, True)
        assert os.pread(device.fileno(), 8, 0xC0010201) != struct.pack("<Q", 7)


def test_a_blocked_access_delays_no_other(rig):
    model, errors = rig.model(cpus=[0, 1]), []
    model.hold_writes_after(0)
    writer = threading.Thread(target=lambda: errors.append(error_of(write, model, 0, 0xC0010200, 0x76)))
    writer.start()
    model.wait_for_held_write()
    model.set_delay(0.02, cpu=1)
    start = time.monotonic()
    assert read(model, 1, 0xC0010200) == 0 and time.monotonic() - start >= 0.02
    model.drop_held_writes()
    writer.join()
    assert errors == [errno.EIO] and model.writes() == []


@pytest.mark.parametrize("kill_the_model_too", [False, True])
def test_nothing_outlives_a_killed_test(rig, kill_the_model_too):
    rig.model()
    script = f"""if True:
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        from register_model import RegisterModel
        with RegisterModel({str(BUILD_DIR)!r}, "zen3") as model:
            print(model.pid, model.device_root, flush=True)
            input()"""
    test = rig.spawn("/usr/bin/python3", "-B", "-c", script, user=ROOT)
    pid, directory = test.read_line().split()
    assert directory in Path("/proc/self/mounts").read_text()
    if kill_the_model_too:
        os.kill(int(pid), signal.SIGKILL)
    test.close()
    wait_until(lambda: directory not in Path("/proc/self/mounts").read_text(), "the mount to go")
    if kill_the_model_too:
        os.rmdir(directory)
    wait_until(lambda: not os.path.exists(directory), "the directory to go")
