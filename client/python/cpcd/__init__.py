"""Count CPU events through the cpcd daemon, without privilege.

    with cpcd.count("instructions,page-faults") as counts:
        work()
    print(counts["page-faults"].count)

    with cpcd.region("parse"):  # counted only under `cpcctl stat --regions`
        work()
"""

from ._counting import Counts, count
from ._errors import DaemonError, DeniedError, Error, EventError
from ._reading import Mode, Reading, State
from ._regions import region

__all__ = ["Counts", "DaemonError", "DeniedError", "Error", "EventError", "Mode", "Reading", "State", "count", "region"]
