"""Judges by its names alone whether a path could give a useful label.

Only names made of these words are followed through a dict, as any other key may be the application's data.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

LIKELY = 3  # the score of a name that means a route or a job and little else
# Words for what is being served, each with how likely it is to lead to a route's template or a job's name.
_WORK = {
    **dict.fromkeys(("route", "rule", "endpoint", "match", "matched", "job", "actor"), LIKELY),
    **dict.fromkeys(("pattern", "regex", "view", "handler", "task", "operation", "action", "command"), 2),
    **dict.fromkeys(("controller", "callback", "callable", "func", "function", "rpc", "resource"), 1),
}
_OWNERS = frozenset(
    ("tenant", "org", "organization", "organisation", "account", "customer", "workspace", "project", "site", "user")
) | {"queue", "topic", "database", "schema"}
_NAMES = frozenset(("name", "template", "format", "type", "kind", "slug", "label", "current", "url", "uri", "raw"))
_CONTAINERS = frozenset(
    ("request", "req", "environ", "env", "scope", "ctx", "context", "state", "local", "message", "msg", "event", "info")
) | {"re", "resolver", "meta", "serving", "dispatcher", "page", "mapping"}
_SECRETS = {
    "password",
    "passwd",
    "secret",
    "token",
    "key",
    "auth",
    "authorization",
    "credential",
    "credentials",
    "cookie",
}
_KNOWN = _WORK.keys() | _OWNERS | _NAMES | _CONTAINERS | {"id", "path", "self"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^_.]")


@lru_cache(4096)
def words_of(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(name))


def is_known(name: str) -> bool:
    return bool(words_of(name)) and words_of(name) <= _KNOWN


def may_be_secret(name: str) -> bool:
    return bool(words_of(name) & _SECRETS)


def judge(names: Sequence[str], holder: str, is_code: bool) -> tuple[str, int] | None:
    """A key for the label and a score, or None if the path is of no use.

    `names` are those along the path. `holder` is the class of the object that has the last. `is_code` says that the
    value is a function or the like, whose name is meant.
    """
    own = words_of(names[-1])
    before = words_of(holder).union(*map(words_of, names[-2:-1]))
    if not is_known(names[-1]) or own <= _CONTAINERS | {"self"} or names[-1] == "_name_":  # the last is an enum's
        return None
    subjects = (own if own & (_WORK.keys() | _OWNERS) else before) - {"self"}
    if not is_code and (owners := sorted(subjects & _OWNERS)):
        return None if own & {"path", "url", "uri"} else (owners[0], 2)
    weights = [_WORK[word] for word in subjects if word in _WORK]
    is_raw = own & {"path", "url", "uri"} and not own & {"template", "format", "pattern", "rule"}
    if not weights or "id" in own or (is_raw and not before & {"route", "rule"}) or (is_code and subjects != own):
        return None
    # A match has the pattern that fitted. A bare pattern may be one that is only being tried.
    return "endpoint", max(weights) + any("match" in words_of(name) for name in names) * 2 - is_code
