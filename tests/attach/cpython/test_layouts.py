import json
import subprocess

import pytest

from ci import programs
from ci.generate_layouts import TABLES, probe
from stillframe.attach.cpython.code_counter import find_code_counter
from stillframe.attach.cpython.layout import SYMBOLS, Layout, supported_versions
from stillframe.attach.cpython.layout.heap import HeapLayout
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.objects.states import interpreters
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.process.procfs import Process
from tests.harness import TARGETS, interpreter, tool


def test_every_table_has_a_row_in_the_test_matrix():
    assert supported_versions() == list(programs.SERIES)


@pytest.mark.parametrize("name", programs.SERIES)
def test_each_table_is_what_the_interpreters_headers_give(name):
    tool("cc")
    series, fresh = probe(interpreter(name))
    table = json.loads((TABLES / f"{name}.json").read_text())
    moving = {*table["published"], "interp_code_counter"}  # within a series: the target itself says where these are
    for each in fresh, table:
        each["offsets"] = {field: value for field, value in each["offsets"].items() if field not in moving}
    assert (series, fresh) == (name, table)


def test_every_symbol_and_every_offset_in_a_table_is_a_field_of_the_layout():
    tables = [json.loads(path.read_text()) for path in TABLES.iterdir()]
    assert {field for table in tables for field in table.pop("heap")} == set(HeapLayout.__annotations__)
    known = {field for table in tables for part in table.values() for field in part} | set(SYMBOLS)
    assert known - set(Layout.__annotations__) == {"thread_chunk", "thread_size"}  # these only locate their neighbours


def test_line_tables_decode_as_python_decodes_them_at_every_instruction(python):
    line_format, codes = json.loads(subprocess.check_output([python, TARGETS / "line_tables.py"]))
    assert len(codes) > 300
    for first_line, table, lines in codes:
        decoded = LineTable(line_format, first_line, bytes.fromhex(table))
        assert [[offset, decoded.line_at(offset)] for offset, _ in lines] == lines


def test_the_code_counter_of_3_13_is_found_and_counts_each_code_object(spawn):
    program = "while True:\n    print(0, flush=True)\n    input()\n    (lambda: 0).__code__.replace(co_name='other')"
    target = spawn(interpreter("3.13"), "-c", program)
    target.hear()
    runtime = find_runtime(Process(target.pid))
    objects = Objects(runtime.process.memory(), runtime.layout)
    address = interpreters(objects)[-1].address
    offset = find_code_counter(objects, address)
    before = objects.word(address + offset)
    target.ask()
    assert objects.word(address + offset) == before + 1
    runtime.layout.interp_code_counter += 512  # as another build may have it
    assert find_code_counter(objects, address) == offset
