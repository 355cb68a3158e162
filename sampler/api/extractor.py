"""Runs a user's function on the values that the helper copied from the target with each sample."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from stillframe.attach.cpython.limits import MAX_LABEL, MAX_LABELS
from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.helper.client import Notify
from stillframe.attach.labels.planning import compile_copy
from stillframe.sampler.record.options import several

ToLabels = Callable[[Any], Mapping[str, object] | None]


class Extractor:
    def __init__(
        self, function: Callable[[Mapping[str, Any]], Any], reads: Iterable[str], labels: ToLabels | None, warn: Notify
    ) -> None:
        paths = dict.fromkeys(several(reads))
        if not 0 < len(paths) <= MAX_LABELS:
            raise ValueError(f"an extractor reads from 1 to {MAX_LABELS} paths, as in reads=['request.user']")
        self.plans = [plan for path in paths for plan in compile_copy(path)]
        self._function, self._to_labels, self._warn = function, labels, warn
        self._reported: set[str] = set()

    def __call__(self, context: Mapping[str, object]) -> tuple[Any, Labels]:
        # This catches BaseException, as neither sys.exit nor pytest.fail in the user's code may end the sampling.
        try:
            value = self._function(context)
        except BaseException as error:
            self._report("the extractor", error, "have no value")
            return None, ()
        if value is None or not self._to_labels:
            return value, ()
        try:
            pairs = islice((self._to_labels(value) or {}).items(), MAX_LABELS)
            return value, tuple([(_text(key), _text(text)) for key, text in pairs if key and text is not None])
        except BaseException as error:
            self._report("the extractor's labels function", error, "have none of its labels")
            return value, ()

    def _report(self, who: str, error: BaseException, cost: str) -> None:
        if who not in self._reported:
            from traceback import format_exception

            self._reported.add(who)
            details = "".join(format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next))
            self._warn(f"{who} raised. Samples for which it does {cost}; this is reported once.\n{details.rstrip()}")


def _text(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_LABEL else text[:MAX_LABEL] + "…"
