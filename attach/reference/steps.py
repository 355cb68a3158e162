"""Takes the steps of a label's path. An object is its address, and 0 stands for a path that leads nowhere."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import (
    MAX_LABEL,
    MAX_MEMBER_WORDS,
    MAX_SCAN,
    MAX_SEARCH_DEPTH,
    MAX_SENDING_FRAMES,
)
from stillframe.attach.cpython.objects import context, coroutines, render, thread_locals
from stillframe.attach.cpython.objects.core import MAX_BASES, Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries, Prefix, lookup
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import context_of, older_states
from stillframe.attach.cpython.objects.variables import closure_value, local_named
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Tag, Value
from stillframe.attach.labels.plans import Kind, Step
from stillframe.attach.reference.copies import scalar
from stillframe.attach.reference.frames import chain_of_thread

_MAX_CLASS_NAME = 64
_SLICE_INLINE = 23  # the most bytes that a grpc_slice holds in itself


class Stepper:
    """Follows paths for one subject, whose context and thread give ContextVars and thread-locals their values."""

    def __init__(self, objects: Objects, current: int, thread_state: int) -> None:
        self.variables = context.variables(objects, current) if current else []
        self._objects, self._thread_state = objects, thread_state

    def end_of(self, steps: Sequence[Step], value: int, is_rule: bool) -> int:
        return self._in_context(self._follow(steps, value, is_rule))

    def copy_of_end(self, last: Step, value: int) -> Value | None:
        if last.kind == Kind.NAME_OF:
            name = self._name_of(value)
            return None if name is None else Value.of(name)
        if last.kind == Kind.GRPC_SLICE:
            return self._slice(value, int(last.text))
        return scalar(self._objects, value, MAX_LABEL)

    def running_tasks(self) -> Iterator[tuple[int, list[int]]]:
        """The tasks that older threads are running, with their frames. A loop's thread is older than its pools'."""
        objects = self._objects
        for state in older_states(objects, self._thread_state) if self._thread_state else ():
            if task := coroutines.running_task(objects, state, context_of(objects, state)):
                yield task, list(chain_of_thread(objects, state))

    def _in_context(self, value: int) -> int:
        if not value or self._objects.type_of(value) != self._objects.layout.var_type:
            return value
        return next((each.value for each in self.variables if each.address == value), 0)

    def _follow(self, steps: Sequence[Step], value: int, is_rule: bool = True) -> int:
        for index, step in enumerate(steps):
            value = self._in_context(value)
            if not value or (is_rule and value == self._objects.layout.none and step.kind != Kind.NONE):
                return 0
            if step.kind == Kind.CALLBACKS:
                callbacks = coroutines.future_callbacks(self._objects, value)
                return next(filter(None, (self._follow(steps[index + 1 :], x, is_rule) for x in callbacks)), 0)
            value = self._take(value, step)
        return value

    def _take(self, value: int, step: Step) -> int:
        objects, layout = self._objects, self._objects.layout
        match step.kind:
            case Kind.HAVING | Kind.LACKING:
                return value if bool(self._follow(step.arguments[0], value)) == (step.kind == Kind.HAVING) else 0
            case Kind.DISTINCT:
                first, second = (self._follow(path, value) for path in step.arguments)
                return 0 if first and first == second else value
            case Kind.FIND:
                return self._find(value, *step.arguments)
            case Kind.CLOSURE:
                return closure_value(objects, value, step.text)
            case Kind.WAKES:
                return coroutines.task_woken_by(objects, value)
            case Kind.SENDER:
                inner = ((task, x) for task, frames in self.running_tasks() for x in frames[:MAX_SENDING_FRAMES])
                return next((task for task, frame in inner if local_named(objects, frame, step.text) == value), 0)
            case Kind.CLASS:
                return objects.type_of(value)
            case Kind.NONE:
                return layout.true_object if value == layout.none else 0
            case Kind.INNERMOST:
                for _ in range(MAX_BASES):
                    if not (part := self._attribute(value, step.text)):
                        break
                    value = part
                return value
            case Kind.MEMBER:
                return 0 if coroutines.is_generator_like(objects, value) else self._member(value, step.text)
            case Kind.COROUTINE:
                return objects.word(value + (layout.task_coroutine or 0)) if coroutines.is_task(objects, value) else 0
            case Kind.NAME_OF | Kind.GRPC_SLICE:
                return value  # see copy_of_end
            case Kind.STR | Kind.INT:
                return value if objects.is_a(value, Flag[step.kind.name]) else 0
            case Kind.TRUE:
                return layout.true_object
        return self._part(value, step)

    def _part(self, value: int, step: Step) -> int:
        objects = self._objects
        is_number, name = step.kind == Kind.NUMBER, Prefix(step.text) if step.kind == Kind.PREFIX else step.text
        if is_number and objects.is_a(value, Flag.TUPLE | Flag.LIST):
            return objects.item(value, int(step.text))
        if entries := Entries.of(objects, value):
            found = (is_number and entries.by_number(int(step.text))) or entries.by_name(name)
            if found or objects.type_of(value) == objects.layout.dict_type:
                return found
        return self._attribute(value, name)

    def _attribute(self, value: int, name: str) -> int:
        objects = self._objects
        if not thread_locals.is_local(objects, objects.type_of(value)):
            return attribute(objects, value, name)
        own = thread_locals.values_in(objects, value, self._thread_state)
        return own and (lookup(objects, own, name) or attribute(objects, value, name))

    def _find(self, value: int, tree: Sequence[Step], *rest: Sequence[Step]) -> int:
        objects, ((items,), (key,), path) = self._objects, rest
        if not (wanted := self._follow(path, value)) or not (root := self._follow(tree, value)):
            return 0
        text = objects.text(wanted, MAX_LABEL) if objects.is_a(wanted, Flag.STR) else None

        def is_wanted(each: int) -> bool:
            is_text = each and text is not None and objects.is_a(each, Flag.STR)
            return objects.text(each, MAX_LABEL) == text if is_text else each == wanted

        def visit(holder: int, depth: int) -> Iterator[int]:
            """Gives each item that matches, and 0 for each other one."""
            listed = self._attribute(holder, items.text)
            for at in range(objects.size_of(listed) if listed and objects.is_a(listed, Flag.LIST | Flag.TUPLE) else 0):
                each = self._part(item := objects.item(listed, at), key)
                yield item if (found := is_wanted(each)) else 0
                if each and not found and depth + 1 < MAX_SEARCH_DEPTH and _is_instance(objects, each):
                    yield from visit(each, depth + 1)

        visited = list(islice(visit(root, 0), MAX_SCAN + 1))
        matching = list(filter(None, visited))
        return matching[0] if len(matching) == 1 and len(visited) <= MAX_SCAN else 0

    def _member(self, value: int, name: str) -> int:
        objects = self._objects
        size = min(objects.word(objects.type_of(value) + objects.layout.type_basicsize), 8 * MAX_MEMBER_WORDS)
        for field in map(objects.word, range(value + objects.layout.object_header, value + size, 8)):
            with suppress(TornRead):  # the field need not be an object, nor even a pointer
                if field % 8 == 0 and objects.is_a(objects.type_of(field), Flag.TYPE):
                    own = objects.type_name(field, 128).decode("latin-1").rpartition(".")[2]
                    if own.startswith(name[:-1]) if name.endswith("*") else own == name:
                        return field
        return 0

    def _name_of(self, value: int) -> str | None:
        objects, layout = self._objects, self._objects.layout
        if coroutines.is_task(objects, value):
            if (name := objects.word(value + layout.task_name)) and objects.is_a(name, Flag.STR):
                return objects.text(name, MAX_LABEL)
            return f"Task-{number}" if name and (number := objects.integer(name)) is not None else None
        if objects.type_of(value) == layout.method_type:
            value = objects.word(value + layout.method_function)
        if objects.type_of(value) == layout.function_type:
            return objects.text(objects.word(value + layout.function_name), MAX_LABEL)
        text = objects.word((value if objects.is_a(value, Flag.TYPE) else objects.type_of(value)) + layout.type_name)
        return None if value == layout.none else render.binary(objects.memory.c_string(text, _MAX_CLASS_NAME), False)

    def _slice(self, value: int, offset: int) -> Value | None:
        """A slice begins with a pointer to its owner. With one, a length and an address follow. Without, a length
        byte and the bytes themselves do."""
        memory, at = self._objects.memory, value + self._objects.layout.object_header + offset
        is_inline = not memory.word(at)
        size, data = (memory.byte(at + 8), at + 9) if is_inline else (memory.word(at + 8), memory.word(at + 16))
        if not size or (is_inline and size > _SLICE_INLINE):
            return None
        return Value(Tag.BYTES, size > MAX_LABEL, memory.read(data, min(size, MAX_LABEL)))


def _is_instance(objects: Objects, value: int) -> bool:
    """Whether it is none of a function, a class, a container and a scalar."""
    built_in = Flag.INT | Flag.LIST | Flag.TUPLE | Flag.BYTES | Flag.STR | Flag.DICT | Flag.TYPE
    return objects.type_of(value) != objects.layout.function_type and not objects.is_a(value, built_in)
