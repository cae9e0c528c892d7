"""The rig for end-to-end tests. README.md explains it."""

from .daemon import ALLOW_ALL, APPORTIONED, WITHOUT_BPF, Daemon, allow
from .processes import IS_ROOT, NOBODY, OTHER, ROOT, Process, User, Workload, wait_until
from .protocol import Client, Refused, pb
from .rig import CPUS, Rig
from .stage import BUILD_DIR, SOURCE_DIR
