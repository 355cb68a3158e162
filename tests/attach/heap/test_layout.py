import struct
import subprocess

from stillframe.attach.heap import layout
from stillframe.attach.helper.messages import struct_of, wire_fields
from tests.harness import ROOT, tool


def test_the_heap_table_has_one_layout_on_both_sides():
    claims = [f"{name} == {value}" for name, value in layout.CONSTANTS.items()]
    for name, rows in ("header", layout.Header), ("entry", layout.Row):
        claims.append(f"sizeof(struct {name}) == {struct_of(rows).size}")
        before = "="
        for field, code in wire_fields(rows).items():
            claims.append(f"offsetof(struct {name}, {field}) == {struct.calcsize(before)}")
            before += code
    source = '#include "probe/table.h"\n' + "".join(f'_Static_assert({each}, "{each}");\n' for each in claims)
    command = [tool("cc"), f"-I{ROOT}/attach/c", "-fsyntax-only", "-xc", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
