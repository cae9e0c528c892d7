"""The kernel's own count of a software event in a cgroup, opened by the test itself."""

import ctypes
import os
import platform
import struct

from rig import CPUS

PAGE_FAULTS, CONTEXT_SWITCHES = 2, 3
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "ppc64le": 319}
PID_CGROUP_AND_CLOEXEC = 4 | 8
ATTR_SIZE = 128


class KernelCounter:
    def __init__(self, rig, cgroup, event):
        attr = ctypes.create_string_buffer(struct.pack("IIQ", 1, ATTR_SIZE, event), ATTR_SIZE)
        directory = os.open(cgroup, os.O_RDONLY)
        syscall = ctypes.CDLL(None, use_errno=True).syscall
        number = PERF_EVENT_OPEN[platform.machine()]
        self.fds = [syscall(number, attr, directory, cpu, -1, ctypes.c_ulong(PID_CGROUP_AND_CLOEXEC)) for cpu in CPUS]
        os.close(directory)
        assert min(self.fds) >= 0, os.strerror(ctypes.get_errno())
        for fd in self.fds:
            rig.callback(os.close, fd)

    def read(self):
        return sum(struct.unpack("Q", os.read(fd, 8))[0] for fd in self.fds)
