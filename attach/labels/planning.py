"""Makes the list of plans for a session, from its flags and its sources."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from stillframe.attach.cpython.limits import MAX_GROUPS, MAX_LABEL, MAX_LABELS, MAX_MODULE_SLOTS
from stillframe.attach.cpython.modules import Watched
from stillframe.attach.labels.built_in import built_in
from stillframe.attach.labels.plans import FORMS, MAX_PATHS, PROFILE_LABELS, Action, Kind, Plan, Source
from stillframe.attach.labels.resolve import START_LABELS, TASK_LABELS, TRACE_LABELS, label_of, rule_key

_MAX_FLAGS = 2 * MAX_LABELS  # a label can be given several paths
_MAX_OWN_MODULES = MAX_MODULE_SLOTS - 8  # the rest are for the built-in sources
ON_REQUEST = START_LABELS | TASK_LABELS  # labels that only some readings want


def compile_label(key: str, path: str) -> list[Plan]:
    """The plans for `--label KEY=PATH`, best first. Raises ValueError."""
    from stillframe.attach.labels import paths

    key, path = key.strip(), path.strip()
    if not key or not path:
        spec = f"{key}={path}" if path else key
        raise ValueError(f"{spec!r} needs a key and a path, as in tenant=request.user.org. Give KEY={FORMS}")
    if len(key) > MAX_LABEL:
        raise ValueError(f"{key[:40]!r}... is too long. Use at most {MAX_LABEL} characters")
    plans = [Plan(Action.LABEL, key, steps) for steps in paths.parse(path)]
    return [_with_module(plan._replace(follows_tasks=plan.steps[0].kind == Kind.FRAME)) for plan in plans]


def compile_copy(path: str) -> list[Plan]:
    """The plans that copy an object for an extractor. They can be replaced while sampling, so they name no frame."""
    from stillframe.attach.labels import paths

    readings = paths.parse(path)
    if readings[0][0].kind != Kind.VARIABLE or readings[0][-1].kind in paths.LAST_KINDS:
        raise ValueError(f"{path!r} is not VAR[.path]. Start with a ContextVar's name, as in request.user.org")
    return [Plan(Action.COPY, path, steps) for steps in readings]


def plans_for(
    explicit: Iterable[Plan], labels: Collection[str], profile_labels: bool = True, files: Sequence[Source] = ()
) -> list[Plan]:
    """All the plans to run, best first: `explicit`, `profile_labels`, `files`, and those for the built-in `labels`."""
    explicit, files = [*explicit], sorted(files, key=lambda source: source.order)
    own = [plan for source in files for plan in _plans_of(source)]
    _check_sizes(explicit, own)
    rules = [plan for plan in own if label_of(plan.key) not in ON_REQUEST - set(labels)]
    if labels or any(plan.follows_tasks for plan in (*explicit, *rules)):
        ready = (plan for source in built_in() for plan in _plans_of(source))
        rules += (plan for plan in ready if plan.action == Action.BORROW or label_of(plan.key) in labels)
    if not any(plan.follows_tasks for plan in (*explicit, *rules)):
        rules = [plan for plan in rules if plan.action != Action.BORROW]

    groups: dict[object, int] = {}
    slots: dict[str, int] = {}

    def numbered(plan: Plan) -> Plan:
        group = groups.setdefault(name, len(groups) + 1) if (name := _group_name(plan)) else 0
        return plan._replace(group=group, slot=slots.setdefault(plan.module, len(slots) + 1) if plan.module else 0)

    first = [*map(numbered, explicit), *[PROFILE_LABELS] * profile_labels]
    rules = sorted(map(numbered, rules), key=lambda plan: (plan.group, plan.action == Action.FALLBACK))
    if len(groups) >= MAX_GROUPS:
        raise ValueError("the label files and flags have too many rules between them. Give fewer")
    return first + rules


def watched_by(plans: Iterable[Plan]) -> Watched:
    """The imports that a target must be watched for, if these plans are to run on it."""
    slots, borrowers = {}, set()
    for plan in plans:
        if plan.slot:
            slots[plan.module] = plan.slot
        if plan.follows_tasks:
            borrowers.add((plan.package and plan.package.module) or "sys")
    return Watched(slots, frozenset(borrowers))


def _check_sizes(explicit: list[Plan], of_files: list[Plan]) -> None:
    keys = {label_of(plan.key) for plan in (*explicit, *of_files) if plan.key}
    if len(keys) > MAX_LABELS:
        raise ValueError(f"too many labels. Give at most {MAX_LABELS}")
    if sum(plan.action == Action.LABEL and plan.follows_tasks for plan in explicit) > _MAX_FLAGS:
        raise ValueError(f"too many labels name a function. Give at most {_MAX_FLAGS} such paths")
    if len({plan.module for plan in (*explicit, *of_files) if plan.module}) > _MAX_OWN_MODULES:
        raise ValueError(f"the labels name too many modules. Name at most {_MAX_OWN_MODULES}")
    if len(of_files) > MAX_PATHS:
        raise ValueError(f"the label files have {len(of_files)} paths, which is too many. Give at most {MAX_PATHS}")


def _plans_of(source: Source) -> Iterator[Plan]:
    for rule in source.rules:
        borrows = rule.action == Action.BORROW
        key = "" if borrows else rule_key(source.package.name, rule.label, rule.action, rule.format)
        for steps in rule.readings:
            follows = source.follows_tasks and not borrows and steps[0].kind in (Kind.FRAME, Kind.TASK)
            plan = Plan(rule.action, key, steps, 0, "", 0, follows, rule.is_optional or borrows, source.package)
            yield _with_module(plan)


def _with_module(plan: Plan) -> Plan:
    """A task, or a function in any file, could be any program's. So such a start waits for its library's import."""
    start = plan.steps[0]
    if start.kind == Kind.MODULE:
        return plan._replace(module=start.text)
    is_anyones = start.kind == Kind.TASK or (start.kind == Kind.FRAME and not plan.steps[1].text)
    return plan._replace(module=plan.package.module) if is_anyones and plan.package else plan


def _group_name(plan: Plan) -> object:
    """A flag's frame is looked for by itself. Each tracer gives its own ids. Any other label is found once."""
    if plan.action < Action.FIND:
        return plan.follows_tasks and (plan.key, plan.steps)
    if plan.action > Action.BORROW:
        return None
    label = label_of(plan.key)
    return (label, plan.package if label in TRACE_LABELS else None)
