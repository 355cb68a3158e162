"""The words of a path. The C knows them only by number."""

from collections.abc import Callable
from typing import NamedTuple

from stillframe.attach.holders.library import Form, Label, label_of, parts_of


class Step(NamedTuple):
    text: str
    is_name: bool = False  # one that the program gave to a module, a variable or an attribute


class Words(NamedTuple):
    """What a label stands for."""

    steps: tuple[Step, ...]
    file: str = ""  # of the module or the function, where a path begins


_CLOSURE = Step("[closure]")


class Vocabulary:
    def __init__(self) -> None:
        unseen = Label.NONE, Label.INNER
        self._words = [Words(() if each in unseen else (Step(f"[{each.name.lower()}]"),)) for each in Label]
        self._labels: dict[Words, int] = {}
        self._type_names, self._type_numbers = [""], {"": 0}

    def label(self, *steps: Step, file: str = "") -> int:
        if (words := Words(steps, file)) not in self._labels:
            self._labels[words] = label_of(Form.NAMED if steps[-1].is_name else Form.UNNAMED, len(self._words))
            self._words.append(words)
        return self._labels[words]

    def attribute(self, name: str) -> int:
        return self.label(Step(name, is_name=True))

    def type_number(self, name: str) -> int:
        """A type with no name is never shown."""
        if name not in self._type_numbers:
            self._type_numbers[name] = len(self._type_names)
            self._type_names.append(name)
        return self._type_numbers[name]

    def words(self, label: int, type_: int, name_of: Callable[[int], str]) -> Words:
        """A step that has no name is followed by the type that it leads to. `name_of` gives the names that C read."""
        form, number, function = parts_of(label)
        if form in (Form.UNNAMED, Form.NAMED):
            steps, file = self._words[number]
        else:
            call = (Step(f"{name_of(function)}()"),) if function else ()
            lead = (_CLOSURE,) if form == Form.CLOSURE else call
            steps, file = (*lead, Step(name_of(number), is_name=True)) if number else lead, ""
        has_type = type_ and label != Label.THREADS and not (steps and steps[-1].is_name)
        return Words((*steps, Step(self._type_names[type_])) if has_type else steps, file)
