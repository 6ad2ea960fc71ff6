"""The pattern language of `ctx.fs.glob`. Internal."""

import fnmatch
import re

from roder_api.errors import Failed

MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def glob_regex(pattern: str) -> re.Pattern[str]:
    # `*` crosses folders, so `**/` is either nothing or `*/`.
    pending = [re.sub(r"(?<![^/{,])\*\*/", "{,*/}", pattern.removeprefix("./"))]
    plain: list[str] = []
    while pending:
        text = pending.pop()
        if group := _BRACES.search(text):
            pending += [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")]
        else:
            plain.append(text)
        if len(pending) + len(plain) > MAX_ALTERNATIVES:
            raise Failed(f"the pattern has more than {MAX_ALTERNATIVES} alternatives", "too_large")
    return re.compile("|".join(map(fnmatch.translate, plain)))
