"""What has been released stays: the symbols of the shared libraries, and the protocol's fields and values.

The files in tests/released/ list them. With CPCD_RECORD=1 these tests add what is new; they never remove a line.
"""

import os
import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from rig import BUILD_DIR, SOURCE_DIR, pb


def assert_kept(name, present):
    path = SOURCE_DIR / "tests" / "released" / name
    if os.environ.get("CPCD_RECORD"):
        earlier = path.read_text().splitlines() if path.exists() else []
        path.write_text("".join(line + "\n" for line in sorted({*earlier, *present})))
    released = set(path.read_text().splitlines())
    assert released
    assert sorted(released - set(present)) == [], "these were released, and are now gone or changed"


@pytest.mark.parametrize("library", ["libcpcd", "libcpc"])
def test_symbols(library):
    path = BUILD_DIR / "client" / library / f"{library}.so"
    table = subprocess.run(["nm", "--dynamic", "--defined-only", path], check=True, capture_output=True, text=True)
    # A later default version of a symbol turns the @@ of this one into @.
    symbols = [line.split()[2].replace("@@", "@") for line in table.stdout.splitlines() if " A " not in line]
    assert symbols
    assert_kept(f"{library}.txt", [*symbols, f"soname {os.readlink(path)}"])


def protocol_lines():
    file = FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    for enum in file.enum_type:
        for value in enum.value:
            yield f"{enum.name}.{value.name} = {value.number}"
    for message in file.message_type:
        for field in message.field:
            kind = field.type_name.removeprefix(".cpcd.") or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            repeated = "repeated " if field.label == field.LABEL_REPEATED else ""
            oneof = f" in {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else ""
            yield f"{message.name}.{field.name} = {field.number}: {repeated}{kind}{oneof}"


def test_protocol():
    assert_kept("protocol.txt", list(protocol_lines()))
