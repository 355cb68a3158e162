"""A profile as a response: in the format that was asked for, and under a file name that says what it is."""

import re
import time

from stillframe.sampler.agent.http import parameters
from stillframe.sampler.agent.http.server import TEXT, Request, Response
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import FORMATS, Format
from stillframe.sampler.model.data import ProfileData

HTML, JSON = "text/html; charset=utf-8", "application/json"
_TYPES = {"html": HTML, "folded": TEXT, "pprof": "application/octet-stream"}
_MAX_SUBJECT = 80


def format_of(request: Request, default: str) -> Format:
    known = {each.name: each for each in FORMATS}
    return known[parameters.choice(request, "format", known, default)]


def encoded(profile: ProfileData, format: Format, subject: str) -> Response:
    try:
        body = format.encode(profile)
    except ProfileError as error:  # the message's last sentence is advice about file names, so it is replaced
        raise ValueError(f"{str(error).rpartition('. ')[0] or error}. Ask for pprof or html") from None
    ends = profile.start_time / 1e9, (profile.start_time + profile.duration) / 1e9
    return named(Response(body, _TYPES.get(format.name, JSON)), subject, ends, format.extension)


def named(response: Response, subject: str, times: tuple[float, ...], extension: str) -> Response:
    """`subject` may be a user's text, so only its ASCII letters and digits reach the header."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", subject)[:_MAX_SUBJECT].strip("-")
    stamps = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(each)) for each in times)
    name = "_".join(["stillframe", words, *stamps]) + extension
    disposition = "inline" if response.type == HTML else "attachment"
    return response._replace(headers=(("Content-Disposition", f'{disposition}; filename="{name}"'),))
