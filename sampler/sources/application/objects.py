"""Reads the application's objects from inside its process, as attach/cpython/objects does from outside.

None of the application's code may run. So we call only the methods of built-in types, unbound. We avoid `isinstance`,
which reads `__class__`, and we scan dicts, because a lookup calls `__eq__` on any key that has the same hash.
"""

import ctypes
from collections import namedtuple
from collections.abc import Iterable
from itertools import islice
from types import FrameType, FunctionType, MemberDescriptorType
from typing import Any

from stillframe.attach.cpython.limits import MAX_DIGITS, MAX_LABEL, MAX_SCAN
from stillframe.attach.cpython.objects import render
from stillframe.attach.cpython.objects.core import MAX_BASES, Flag
from stillframe.attach.cpython.objects.dicts import MAX_NUMBERED
from stillframe.attach.labels.plans import Kind, Step

MISSING: Any = object()
plain = str.__str__  # copies an instance of a subclass into a str, which has no overridden methods

_GETTERS = (vars(type)[name].__get__ for name in ("__name__", "__flags__", "__mro__", "__dict__", "__dictoffset__"))
_name, _flags, _mro, _namespace, _dict_offset = _GETTERS  # of a class, whatever its metaclass overrides
# A class can replace `__dict__` with a property. This C function cannot be overridden.
_instance_dict = ctypes.pythonapi["PyObject_GenericGetDict"]
_instance_dict.argtypes, _instance_dict.restype = [ctypes.c_void_p, ctypes.c_void_p], ctypes.py_object
_TupleGetter = type(vars(namedtuple("_", "field"))["field"])
_HEAP_TYPE, _NUMBER, _PREFIX = Flag.HEAP_TYPE.value, Kind.NUMBER, Kind.PREFIX  # an enum's members are slow to get
_CO_OPTIMIZED = 1  # the flag of a function's code


def type_name(value: object) -> str:
    return plain(_name(type(value)))


def items_of(value: Any, limit: int = MAX_SCAN) -> list[tuple[Any, Any]]:
    """A dict's first items. Any other object has none."""
    try:
        return [*islice(dict.items(value), limit)] if issubclass(type(value), dict) else []
    except RuntimeError:  # another thread has resized it
        return []


def part(value: Any, step: Step) -> Any:
    """The item, key or attribute that the step names, or MISSING."""
    kind, is_number = type(value), step.kind is _NUMBER
    try:
        if is_number and issubclass(kind, (tuple, list)):
            return (tuple if issubclass(kind, tuple) else list).__getitem__(value, int(step.text))
        if issubclass(kind, dict):
            for key, each in items_of(value, MAX_NUMBERED) if is_number else ():
                if int(step.text).__eq__(key) is True:
                    return each
            if (found := _by_name(dict.items(value), step)) is not MISSING or kind is dict:
                return found
        return _attribute(value, step)
    except (IndexError, AttributeError, TypeError, RuntimeError):  # no such item or slot, or a dict was resized
        return MISSING


def _by_name(items: Iterable[tuple[Any, Any]], step: Step) -> Any:
    text, is_exact = step.text, step.kind is not _PREFIX
    for key, value in islice(items, MAX_SCAN):
        if is_exact and type(key) is str:
            if key == text:
                return value
        elif issubclass(type(key), str) and (str.__eq__ if is_exact else str.startswith)(key, text):
            return value
    return MISSING


def _attribute(value: Any, step: Step) -> Any:
    """From the instance's dict, else from its classes. Of a type written in C, only its own members count."""
    kind = type(value)
    if _dict_offset(kind):
        own = _namespace(value).items() if issubclass(kind, type) else dict.items(_instance_dict(id(value), 0))
        if (entry := _by_name(own, step)) is not MISSING:
            return entry
    if _flags(kind) & _HEAP_TYPE:
        for base in _mro(kind)[:MAX_BASES]:
            if (entry := _by_name(_namespace(base).items() if _flags(base) & _HEAP_TYPE else (), step)) is not MISSING:
                break
    else:
        entry = _by_name((each for each in _namespace(kind).items() if type(each[1]) is MemberDescriptorType), step)
    return entry.__get__(value) if type(entry) is MemberDescriptorType or type(entry) is _TupleGetter else entry


def local(frame: FrameType, step: Step) -> Any:
    """Only a function has locals in slots. The `f_locals` of a class's body or of `exec` can be any mapping."""
    code = frame.f_code
    has_it = code.co_flags & _CO_OPTIMIZED and step.text in code.co_varnames + code.co_cellvars + code.co_freevars
    return frame.f_locals.get(step.text, MISSING) if has_it else MISSING


def free_variable(function: Any, step: Step) -> Any:
    try:
        names = function.__code__.co_freevars if type(function) is FunctionType else ()
        index = names.index(step.text)
        return function.__closure__[index].cell_contents
    except ValueError:  # it has no such variable, or that is unbound
        return MISSING


def label_text(value: Any) -> str | None:
    """None unless the value is of a type that can be a label."""
    kind = type(value)
    if issubclass(kind, str):
        text = value if kind is str else plain(value)
        return text if len(text) <= MAX_LABEL else text[:MAX_LABEL] + render.CUT
    if value is None or kind is bool or kind is float:
        return repr(value)
    if issubclass(kind, bytes):
        return render.binary(bytes.__getitem__(value, slice(MAX_LABEL)), bytes.__len__(value) > MAX_LABEL)
    is_uuid = not issubclass(kind, int) and type_name(value) == "UUID"
    number = part(value, Step("int")) if is_uuid else value
    if not issubclass(type(number), int) or (number := int.__index__(number)).bit_length() > 30 * MAX_DIGITS:
        return None
    return repr(number) if not is_uuid else render.uuid(number) if number >= 0 else None
