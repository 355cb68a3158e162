"""speedscope's JSON: one sampled profile, thread after thread, each in the order of time. It has no labels."""

import json

from stillframe.sampler import __version__
from stillframe.sampler.model.data import ProfileData, Table
from stillframe.sampler.model.frames import NO_FRAMES
from stillframe.sampler.model.units import base_of

_UNITS = ("nanoseconds", "bytes")


def encode(profile: ProfileData) -> bytes:
    sums: dict[int, int] = {}
    for (stack, _), values in profile.untimed().items():
        sums[stack] = sums.get(stack, 0) + values[profile.main]
    timed = sorted(profile.timeline, key=lambda sample: sample.thread)
    samples = [*sums.items(), *((sample.stack, sample.values[profile.main]) for sample in timed)]
    samples = [(stack, weight) for stack, weight in samples if weight > 0]

    # A frame is a function, so that its lines are drawn as one.
    functions = Table((0, 0, -1))
    numbers = [str(functions.intern((each.function, each.file, each.first_line))) for each in profile.locations]
    strings = profile.strings
    frames = [{"name": NO_FRAMES}] + [
        {"name": strings[name], **({"file": strings[file]} if file else {}), **({"line": line} if line else {})}
        for name, file, line in functions[1:]
    ]
    paths = {0: "[0]"}
    for stack, _ in samples:
        if stack not in paths:
            paths[stack] = f"[{','.join([numbers[each] for each in profile.locations_of(stack)][::-1])}]"

    name, unit = profile.value_types[profile.main]
    unit, factor = base_of(unit)
    weights = [weight * factor for _, weight in samples]
    head: dict[str, object] = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"stillframe {__version__}",
    }
    body = {"type": "sampled", "name": name, "unit": unit if unit in _UNITS else "none", "startValue": 0}
    head |= {"stillframe": facts} if (facts := profile.facts.as_json()) else {}
    whole = head | {"shared": {"frames": frames}, "profiles": [body | {"endValue": sum(weights), "weights": weights}]}
    text = json.dumps(whole, separators=(",", ":")).removesuffix("}]}")
    return f'{text},"samples":[{",".join([paths[stack] for stack, _ in samples])}]}}]}}'.encode()
