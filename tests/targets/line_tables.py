"""Prints the line tables of some large modules, with Python's own line for each instruction."""

import argparse
import asyncio.base_events
import ctypes
import json
import sys
import types
import typing

line_at = ctypes.pythonapi.PyCode_Addr2Line
line_at.argtypes = [ctypes.py_object, ctypes.c_int]


def described(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    lines = [(offset, line_at(code, offset)) for offset in range(0, len(code.co_code), 2)]
    yield code.co_firstlineno, table.hex(), [(offset, line) for offset, line in lines if line > 0]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from described(constant)


codes = [module.__loader__.get_code(module.__name__) for module in (argparse, asyncio.base_events, typing)]
print(json.dumps([min(sys.version_info[1], 11), [each for code in codes for each in described(code)]]))
