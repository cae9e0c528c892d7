"""A client that knows nothing but proto/cpcd.proto."""

import importlib.util
import re
import socket
import struct
import subprocess
import tempfile

from .processes import PATIENCE
from .stage import SOURCE_DIR


def _generate():
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["protoc", f"--proto_path={SOURCE_DIR}/proto", f"--python_out={out}", "cpcd.proto"], check=True)
        spec = importlib.util.spec_from_file_location("cpcd_pb2", f"{out}/cpcd_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


pb = _generate()


class Refused(Exception):
    def __init__(self, refusal):
        super().__init__(f"{pb.Code.Name(refusal.code)}: {refusal.text}")
        self.code, self.request, self.text = refusal.code, refusal.request, refusal.text


def framed(message):
    encoding = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">I", len(encoding)) + encoding


def make_set(events):
    """From a list of pb.Request, or from names with modes and groups: "{cycles,instructions:u},page-faults"."""
    if not isinstance(events, str):
        return pb.Set(requests=events)
    modes = {"": pb.MODE_DEFAULT, "u": pb.MODE_USER, "k": pb.MODE_KERNEL, "uk": pb.MODE_ALL}
    result = pb.Set()
    for number, item in enumerate(re.findall(r"\{[^}]*\}|[^,]+", events), 1):
        for text in item.strip("{}").split(","):
            event, _, mode = text.partition(":")
            result.requests.add(event=event, mode=modes[mode], group=number if item[0] == "{" else 0, text=text)
    return result


class Client:
    """Calls raise Refused. `fds` gathers passed descriptors. `peer` is the Workload that the daemon takes us for."""

    def __init__(self, connection, peer=None):
        connection.settimeout(PATIENCE)
        self.socket, self.peer, self.fds, self.last_id = connection, peer, [], 0

    def close(self):
        self.socket.close()
        while self.fds:
            socket.close(self.fds.pop())

    def send(self, **body):
        self.last_id += 1
        self.socket.sendall(framed(pb.Call(id=self.last_id, **body)))
        return self.last_id

    def read(self, size):
        data = b""
        while len(data) < size:
            part, fds, _, _ = socket.recv_fds(self.socket, size - len(data), 253)
            if not part:
                raise ConnectionResetError("the daemon hung up")
            data += part
            self.fds += fds
        return data

    def receive(self):
        """The next Reply. Raises ConnectionResetError after a hang-up."""
        (size,) = struct.unpack(">I", self.read(4))
        return pb.Reply.FromString(self.read(size))

    def call(self, **body):
        """Gives the body of the reply."""
        try:
            self.send(**body)
        except BrokenPipeError:
            pass  # A refusal of the connection itself may be waiting.
        reply = self.receive()
        if reply.HasField("refusal"):
            raise Refused(reply.refusal)
        assert reply.id == self.last_id
        return getattr(reply, reply.WhichOneof("body"))

    def hello(self, *features):
        return self.call(hello=pb.Hello(version=1, features=features))

    def describe(self):
        return self.call(describe=pb.Empty())

    def events(self, pattern=""):
        pages = [self.call(list=pb.List(pattern=pattern))]
        while pages[-1].next:
            pages.append(self.call(list=pb.List(pattern=pattern, cursor=pages[-1].next)))
        return [event for page in pages for event in page.events]

    def bind(self, events, cpus=None, **fields):
        """Gives a Bound. `cpus` is a list, empty for all; `fields` are those of Bind."""
        if cpus is not None:
            fields["cpus"] = pb.Cpus(cpus=cpus)
        return self.call(bind=pb.Bind(set=make_set(events), **fields))

    def sample(self, bound):
        sample = page = self.call(sample=pb.BindingId(binding=bound.binding))
        while page.more_rows:
            page = self.call(more_rows=pb.BindingId(binding=bound.binding))
            sample.rows.extend(page.rows)
        return sample

    def counts(self, bound):
        return [reading.count for reading in self.sample(bound).readings]

    def enable(self, bound):
        self.call(enable=pb.BindingId(binding=bound.binding))

    def disable(self, bound):
        self.call(disable=pb.BindingId(binding=bound.binding))

    def release(self, bound):
        self.call(release=pb.BindingId(binding=bound.binding))

    def status(self):
        """All pages in one Status."""
        status = page = self.call(status=pb.Page())
        while page.next:
            page = self.call(status=pb.Page(cursor=page.next))
            status.holders.extend(page.holders)
            status.pics.extend(page.pics)
        return status

    def health(self):
        return self.call(status=pb.Page()).health
