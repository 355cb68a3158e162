"""What a command line runs: a script or module and, if that is a server, the application that it serves.

A command line may hold secrets, so a word is used only if its position proves that it names the application.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

_TAKE_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")  # of Python's own options
_NAMELESS = ("src", "wsgi", "asgi", "__init__", "__main__")


class _Server(NamedTuple):
    options: str = ""  # the options whose value names the application
    switches: str | None = None  # the options with no value, besides --no-*; None if no positional argument names it
    variable: str = ""  # the environment variable that names it


_SERVERS = {
    "celery": _Server("-A --app", variable="CELERY_APP"),
    "daphne": _Server(switches="--proxy-headers"),
    "fastapi": _Server("-e --entrypoint", "--reload --proxy-headers"),
    "flask": _Server("-A --app", variable="FLASK_APP"),
    "granian": _Server(switches="--access-log --factory --log --metrics --reload --respawn-failed-workers --ws"),
    "gunicorn": _Server(
        switches="-D -R --capture-output --daemon --disable-redirect-access-to-syslog --do-handshake-on-connect "
        "--enable-stdio-inheritance --initgroups --log-syslog --preload --reload --reuse-port --suppress-ragged-eofs"
    ),
    "hypercorn": _Server(switches="-D --daemon --debug --reload"),
    "quart": _Server("-A --app", variable="QUART_APP"),
    "uvicorn": _Server(
        switches="--access-log --date-header --factory --http2 --proxy-headers --reload --server-header --use-colors",
        variable="UVICORN_APP",
    ),
    "uwsgi": _Server("-w --module --wsgi --wsgi-file --file", variable="UWSGI_MODULE"),
    "waitress": _Server("--app", "--asyncore-use-poll --call --expose-tracebacks --ipv4 --ipv6 --log-socket-errors"),
}
_SUBCOMMANDS = {"fastapi": ("run", "dev")}


class Program(NamedTuple):
    name: str  # empty for `python -c`, and the server's if the command line does not tell its application
    server: str = ""


def program_of(words: list[str], environment: Mapping[str, str]) -> Program:
    line = " ".join(words).strip()
    if title := re.match(r"gunicorn: \w+ \[([\w.-]+)", line):  # the application, or gunicorn's --name
        return Program(_package(title[1]) or "gunicorn", "gunicorn")
    if title := re.match(r"\[celery[^]]*\](?:[^(]*\((.*)\))?", line):
        words = ["celery", *(title[1] or "").split()]
    name, arguments = _split(words)
    key = re.sub(r"^uwsgi[-_].*", "uwsgi", name.lower()).removesuffix("-serve")
    if not (server := _SERVERS.get(key)):
        return Program(name)
    application = _package(next(_applications(key, arguments), environment.get(server.variable, "")))
    return Program(application or key, key)


def _split(words: list[str]) -> tuple[str, list[str]]:
    """Returns the name of the script or module, and its arguments."""
    if words and not os.path.basename(words[0]).startswith("python"):
        return os.path.basename(re.split(r"[\s:]", words[0])[0]), words[1:]
    for after, (before, word) in enumerate(pairwise(words), 2):
        if re.match(r"-[a-zA-Z]*c$|-c|-$", word):
            break
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            return os.path.basename(word.rstrip("/")).removesuffix(".py"), words[after:]
        if word.startswith("-m") and word[2:]:
            return word[2:], words[after:]
    return "", []


def _applications(key: str, arguments: list[str]) -> Iterator[str]:
    """An unknown option is assumed to take a value. At worst that hides the application, and never leaks a secret."""
    server, option = _SERVERS[key], ""  # the option whose value comes next
    options, switches = server.options.split(), (server.switches or "").split()
    for word in arguments:
        if not word.startswith("-"):
            if option in options or not (option or server.switches is None or word in _SUBCOMMANDS.get(key, ())):
                yield word
            option = ""
            continue
        flag, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if flag in options and value:
            yield value
        is_switch = word in switches or word == "--" or word.startswith("--no-")
        has_value = word != flag and flag not in switches  # -w4 includes its value, but -Dw is -D and then -w
        option = "" if is_switch or has_value else word


def _package(application: str) -> str:
    """Returns `shop` for each of shop.wsgi, shop.main:create(...) and /srv/shop/wsgi.py."""
    module = application.partition(":")[0].strip()
    if "/" in module or module.endswith(".py"):
        names = os.path.splitext(os.path.normpath(module))[0].split("/")
        names = names[::-1] if os.path.isabs(module) else names
    else:
        names = module.split(".")
    words = [each for each in names if re.fullmatch(r"[^\W\d][\w-]*", each)]
    return next((each for each in words if each not in _NAMELESS), "")
