"""A mount or a missing variable refuses silently. These notes name the rule, and the setting that would lift it."""

import os
import re
from collections.abc import Iterable, Iterator

from roder_brokers.profiles import profile
from roder_brokers.view import Access, View
from roder_kernel.gate import Call

_REFUSAL = re.compile(r"(?im)^.*(?:permission denied|read-only file system|resource busy|EROFS|EACCES|EBUSY).*$")
_GIT = "`.git` is writable only for a command line that names `git` itself, and only if no hook or config is a link."
_MAX_NOTES = 3


def hints(call: Call, view: View, line: str, output: str, failed: bool, withheld: Iterable[str]) -> list[str]:
    ending = output[-8000:]
    refusals = "\n".join(_REFUSAL.findall(ending))
    notes = list(_guards_hit(call, view, refusals)) if refusals else []
    if failed and not notes:
        notes += (hint.text for hint in profile("command").hint if re.search(hint.output, ending))
    wanted = set(
        re.findall(r"\$\{?(\w+)", line) + (re.findall(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+", ending) if failed else [])
    )
    for name in sorted(wanted.intersection(withheld)) if wanted else ():
        notes.append(f'{name} is not passed to commands. The user can add "env:{name}" to [policy] allow.')
    return notes[:_MAX_NOTES]


def _guards_hit(call: Call, view: View, refusals: str) -> Iterator[str]:
    named = [
        path for path in view.guards if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w-])", refusals)
    ]
    exact = [path for path in named if call.gate.policy.relative(path) in refusals]
    for path in (exact or named)[:_MAX_NOTES]:
        access, effect = view.mounts[path]
        if effect is None:
            continue
        if path.endswith("/.git") and access is Access.READ and effect.protected:
            if inner := re.search(r"\.git/(config|hooks/[\w.-]+)", refusals):
                effect = type(effect)("fs_write", f"{path}/{inner[1]}", None, effect.protected, from_command=True)
            else:
                yield _GIT
                continue
        decision = call.decide(effect)
        if decision.verdict != "allow":
            by_nobody = decision.verdict == "ask" and call.gate.approver is None
            yield str(call.refuse(effect, decision, "nobody" if by_nobody else "policy"))
