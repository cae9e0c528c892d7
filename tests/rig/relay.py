"""Stands between programs and a daemon, so that a test can change or hold back replies. It passes no descriptors."""

import contextlib
import socket
import struct
import threading

from .processes import ROOT
from .protocol import framed, pb


def _receive(connection):
    header = connection.recv(4, socket.MSG_WAITALL)
    if len(header) < 4:
        raise ConnectionResetError
    return connection.recv(*struct.unpack(">I", header), socket.MSG_WAITALL)


def lose(reading, cause, losses=1):
    """Makes a reading what the daemon gives after that many losses."""
    reading.state = pb.ESTIMATED if reading.running_ns else pb.WAITING
    reading.unbounded, reading.losses, reading.cause = True, losses, cause
    reading.enabled_ns += losses


class Relay:
    """Calls `edit(reply)` before it passes each one on. The daemon takes pytest for the caller."""

    def __init__(self, daemon, edit):
        self._daemon, self._edit = daemon, edit
        self.socket = daemon.rig.directory(ROOT) / "relay"
        self._listener = socket.create_server(str(self.socket), family=socket.AF_UNIX)
        self.socket.chmod(0o777)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        daemon.rig.callback(self._stop)

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client, contextlib.suppress(ConnectionError):
                    self._pass_on(client)

    def _pass_on(self, client):
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(str(self._daemon.socket))
            while True:
                upstream.sendall(framed(_receive(client)))
                reply = pb.Reply.FromString(_receive(upstream))
                self._edit(reply)
                client.sendall(framed(reply))

    def _stop(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join(1)
        self._listener.close()
