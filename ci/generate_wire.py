"""Writes the C side of the helper's protocol from its Python definition: `python -m ci.generate_wire`."""

import re
import textwrap
from enum import IntEnum
from pathlib import Path

from stillframe.attach.cpython import limits
from stillframe.attach.helper import messages, wire
from stillframe.attach.labels.plans import Action, Kind
from stillframe.attach.waits import calls, found

HEADER = Path(__file__).parents[1] / "attach/c/walk/wire.h"
CALLS_HEADER = HEADER.parents[1] / "kernel/call_table.h"
C_TYPES = {"B": "u8", "I": "u32", "Q": "u64", "i": "i32", "?": "bool", "16s": "char"}
ENUMS = wire.Exit, wire.Record, wire.Tag, wire.Mode, wire.State, wire.Role, wire.Drop, Action, calls.Tells
START = """\
/* The helper's protocol, and the limits on what is read. `python -m ci.generate_wire` writes this file from
 * attach/helper/wire.py and messages.py, which say what each name means. Do not edit it. */
/* clang-format off */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;
#define PACKED __attribute__((packed))
#define AS_FIELD(key) u64 key;
#define AS_WORD(key) #key " "
#define AS_EVENT_WORD(key) "event_" #key " "
"""
CALLS_START = """\
/* The system calls in which a thread can sleep, as far as this processor has them. `python -m ci.generate_wire` writes
 * this file from attach/waits/calls.py. Do not edit it. */
/* clang-format off */
"""


def _wrap(text: str) -> str:
    """Only ordinary spaces break a line, so the parts that must stay together are joined by tildes."""
    end = " \\\n" if text.startswith("#define") else "\n"
    return end.join(textwrap.wrap(text, 118, subsequent_indent="    ", break_on_hyphens=False)).replace("~", " ")


def _enum(members: type[IntEnum], tag: str = "", prefix: str = "") -> str:
    prefix = prefix or members.__name__.upper()
    items = "".join(f"{prefix}_{each.name}~=~{each.value}, " for each in sorted(members))
    return f"enum {tag or prefix.lower()} {{ {items}{prefix}_END }};"


def _struct(message: type) -> str:
    name = re.sub(r"\B([A-Z])", r"_\1", message.__name__).lower()
    fields = (
        f"{C_TYPES[code]}~{field.replace('errno', 'error')}{'[16]' * (code == '16s')};"  # errno is a macro in C
        for field, code in messages.wire_fields(message).items()
    )
    return f"struct PACKED {name} {{ {' '.join(fields)} }};"


def _words(keys: tuple[str, ...]) -> str:
    """A C string of the keys, each followed by a space. The layout's many keys are named by their macro."""
    own = [f'"{key}~"' for key in keys if key not in wire.LAYOUT_KEYS]
    return " ".join(own + ["LAYOUT_KEYS(AS_WORD)"] * (len(own) < len(keys))) or '""'


def generate() -> str:
    grouped = {"SETTINGS": wire.Settings._fields, "EVENT": wire.EVENT_KEYS, "LAYOUT": wire.LAYOUT_KEYS}
    taken = {*wire.Settings._fields, *wire.LAYOUT_KEYS, *(f"event_{key}" for key in wire.EVENT_KEYS)}
    others = tuple(dict.fromkeys(key for keys in wire.VERBS.values() for key in keys if key not in taken))
    structs = dict.fromkeys(each for module in (wire, messages) for each in vars(module).values() if _is_sent(each))
    lines = [
        *(f"#define {name} {value}" for name, value in vars(limits).items() if name.startswith("MAX_")),
        f"#define NO_LINE ({wire.NO_LINE + 1} - 1)",
        f"#define FIRST_FUNCTION {wire.FIRST_FUNCTION}",
        *map(_enum, ENUMS),
        _enum(Kind, "step_kind", "STEP"),
        _enum(wire.StandIn, "stand_in", "STAND_IN"),
        _enum(found.Kind, "wait_kind", "WAIT"),
        *map(_struct, structs),
        *(
            f"#define {name}_KEYS(X) " + " ".join(f"X({key})" for key in keys)
            for name, keys in {"ARGUMENT": others, **grouped}.items()
        ),
        "struct settings { SETTINGS_KEYS(AS_FIELD) };",
        "struct event { EVENT_KEYS(AS_FIELD) };",
        f"enum verb {{ {', '.join(f'VERB_{verb.upper()}' for verb in wire.VERBS)} }};",
        "#define VERB_WORDS " + _words(tuple(wire.VERBS)),
        "#define VERB_KEYS " + ", ".join(map(_words, wire.VERBS.values())),
    ]
    return START + "".join(f"{_wrap(line)}\n" for line in lines)


def generate_calls() -> str:
    rows = (f"#ifdef SYS_{name}\nCALL({name}, TELLS_{tells.name})\n#endif\n" for name, tells in calls.CALLS.items())
    return CALLS_START + "".join(rows)


def _is_sent(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, tuple) and bool(messages.wire_fields(candidate))


if __name__ == "__main__":
    HEADER.write_text(generate())
    CALLS_HEADER.write_text(generate_calls())
