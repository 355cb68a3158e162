"""An OTLP export request. Entry 0 of each of its tables is empty, and a profile has one sample type."""

import hashlib
import json
import re
from itertools import accumulate, pairwise
from typing import Any

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

from stillframe.sampler import __version__
from stillframe.sampler.model.data import ProfileData, Table

_RESOURCE_ATTRIBUTES = {"service": "service.name", "host": "host.name", "pod": "k8s.pod.name"}
_RENAMED = {"thread_name": "thread.name", "thread_id": "thread.id", "pid": "process.pid"}
_FACTS = "stillframe.facts"
_FRAME_TYPE, _BUILD_ID = "profile.frame.type", "process.executable.build_id.gnu"
_NUMERIC = ("thread.id", "process.pid")


def encode(profile: ProfileData) -> bytes:
    """The profile's strings must be valid UTF-8, as they are in a profile that was read from pprof."""
    request, strings = ExportProfilesServiceRequest(), profile.strings.copy()
    attributes, links, stacks = Table(("", "")), Table((bytes(16), bytes(8))), Table(0)
    facts = json.dumps(profile.facts.as_json(), separators=(",", ":"))
    by_resource: dict[tuple[tuple[str, str], ...], list[tuple[dict[str, Any], list[int]]]] = {}
    for (stack, label_set), row in profile.totals.items():
        labels = profile.labels_of(label_set)
        resource = _take_resource(labels)
        fields = {"stack_index": stacks.intern(stack), "link_index": links.intern(_take_link(labels))}
        indices = [attributes.intern((_RENAMED.get(key, key), value)) for key, value in labels.items()]
        by_resource.setdefault(resource, []).append((fields | {"attribute_indices": indices}, row))

    for resource, samples in by_resource.items():
        group = request.resource_profiles.add()
        for key, value in resource:
            group.resource.attributes.add(key=key).value.string_value = value
        scope = group.scope_profiles.add()
        scope.scope.name, scope.scope.version = "stillframe", __version__
        for column in sorted(range(len(profile.value_types)), key=profile.main.__ne__):  # viewers show the first one
            one = scope.profiles.add(time_unix_nano=profile.start_time, duration_nano=profile.duration)
            sample_type, period_type = profile.value_types[column], profile.value_types[profile.main]
            one.period = profile.period or 1  # with 0, Pyroscope has no name for the type
            one.sample_type.type_strindex, one.sample_type.unit_strindex = map(strings.intern, sample_type)
            one.period_type.type_strindex, one.period_type.unit_strindex = map(strings.intern, period_type)
            one.attribute_indices.extend([attributes.intern((_FACTS, facts))] * (facts != "{}"))
            values = _values_of(profile, [row for _, row in samples], column)
            for (sample, _), amount in zip(samples, values, strict=True):
                one.samples.add(values=[amount], **sample)
            # The id is a hash of the contents, so that a receiver can recognize a retry.
            one.profile_id = hashlib.sha256(repr(resource).encode() + one.SerializeToString()).digest()[:16]

    tables = request.dictionary
    _add_code(tables, profile, attributes)
    for stack in stacks:
        tables.stack_table.add(location_indices=profile.locations_of(stack))
    for trace_id, span_id in links:
        tables.link_table.add(trace_id=trace_id, span_id=span_id)
    tables.attribute_table.add()
    for key, value in attributes[1:]:
        any_value = tables.attribute_table.add(key_strindex=strings.intern(key)).value
        if key in _NUMERIC and re.fullmatch("[0-9]{1,18}", value):
            any_value.int_value = int(value)
        else:
            any_value.string_value = value
    tables.string_table.extend(strings)
    return request.SerializeToString()


def _values_of(profile: ProfileData, rows: list[list[int]], column: int) -> list[int]:
    """Receivers multiply a number of samples by the period to get time. Our rate varies and times are measured, so
    we send the time in periods as that number. Each rounding error is carried to the next sample, to keep the sum."""
    if column != profile.count_index or not profile.period or profile.value_types[profile.main].unit != "nanoseconds":
        return [row[column] for row in rows]
    sums = accumulate((row[profile.main] for row in rows), initial=profile.period // 2)
    return [after // profile.period - before // profile.period for before, after in pairwise(sums)]


def _take_resource(labels: dict[str, str]) -> tuple[tuple[str, str], ...]:
    is_id = re.fullmatch("[0-9a-f]{12}|[0-9a-f]{64}", labels.get("container", ""))
    names = _RESOURCE_ATTRIBUTES | {"container": "container.id" if is_id else "container.name"}
    return tuple((name, labels.pop(key)) for key, name in names.items() if key in labels)


def _take_link(labels: dict[str, str]) -> tuple[bytes, bytes]:
    """Removes the trace and span ids from the labels. A malformed id, as from a user's own label, stays there."""
    if not re.fullmatch("[0-9a-fA-F]{32}", labels.get("trace_id", "")):
        return bytes(16), bytes(8)
    has_span = re.fullmatch("[0-9a-fA-F]{16}", labels.get("span_id", ""))
    return bytes.fromhex(labels.pop("trace_id")), bytes.fromhex(labels.pop("span_id")) if has_span else bytes(8)


def _add_code(tables: Any, profile: ProfileData, attributes: Table[tuple[str, str]]) -> None:
    functions, mappings = Table((0, 0, 0)), Table((0, 0, 0, -1, ""))
    tables.mapping_table.add()
    tables.location_table.add()
    for name, file, line, first_line, native in profile.locations[1:]:
        location = tables.location_table.add()
        location.lines.add(function_index=functions.intern((name, file, first_line)), line=line)
        if native:
            location.mapping_index, location.address = mappings.intern((file, *native[1:])), native.address
        if native or file:  # a frame that stands for no function has no type
            location.attribute_indices.append(attributes.intern((_FRAME_TYPE, "native" if native else "cpython")))
    for file, start, end, offset, build_id in mappings[1:]:
        mapping = tables.mapping_table.add(memory_start=start, memory_limit=end, file_offset=offset)
        mapping.filename_strindex = file
        if build_id:
            mapping.attribute_indices.append(attributes.intern((_BUILD_ID, build_id)))
    for name, file, first_line in functions:
        tables.function_table.add(name_strindex=name, filename_strindex=file, start_line=first_line)
