"""The user's `KIND:PATTERN` rules."""

import contextlib
import fnmatch
import os
import re
import shlex
from collections.abc import Sequence
from typing import get_args

from roder_kernel import command_line
from roder_kernel.effects import Effect, Kind
from roder_kernel.errors import ConfigError
from roder_kernel.hosts import HostPattern, is_public, split_endpoint
from roder_kernel.links import follow, real_path
from roder_kernel.paths import PathPattern, within

KINDS: tuple[Kind, ...] = get_args(Kind)


class Rule:
    path: PathPattern
    host: HostPattern
    words: tuple[str, ...]

    def __init__(self, text: str, workspace: str, home: str, *, anywhere: Sequence[str] = ()) -> None:
        """A rule that restricts passes `anywhere`: see `PathPattern.parse`."""
        kind, _, pattern = text.partition(":")
        self.text = text
        self.kind = kind.strip().lower()
        self.pattern = pattern.strip()
        try:
            self._compile(workspace, home, anywhere)
        except (ValueError, re.error) as error:
            raise ConfigError(f"the rule {text!r} is not valid: {error}") from None

    def _compile(self, workspace: str, home: str, anywhere: Sequence[str]) -> None:
        if self.kind not in KINDS or not self.pattern or "\0" in self.pattern:
            raise ValueError(f"write KIND:PATTERN, where KIND is one of {', '.join(KINDS)}")
        if self.kind in ("fs_read", "fs_write"):
            if self.pattern.startswith("$"):
                raise ValueError("variables are not expanded; write ~/ for the home folder, or ./ before a name")
            path = PathPattern.parse(self.pattern, workspace, home, anywhere=anywhere)
            if not anywhere and path.prefixes == ("/",):
                raise ValueError("name a folder, not the whole file system")
            self.path = path
            self.path.matches("/")
        elif self.kind == "network":
            self.host = HostPattern.parse(self.pattern)
            if not anywhere and not self.host.exact and not is_public(self.host.host):
                raise ValueError("a local or private address needs its port, as in network:localhost:5432")
        elif self.kind == "process":
            words = shlex.split(self.pattern)
            self.words = tuple(words[:-1] if words[-1] == "*" else words)

    def restricts(self, effect: Effect) -> bool:
        """Whether a deny or ask rule applies. In doubt, it does."""
        if effect.kind != self.kind:
            return False
        if self.kind in ("fs_read", "fs_write"):
            paths = [effect.target, *filter(None, [effect.alias])]
            if self.path.rest[:1] == ("**",) and ".git" not in self.pattern.lower():  # `logs` is not `.git/logs`.
                paths = ["".join(path.partition("/.git/")[:2]) for path in paths]
            return any(map(self.path.matches, paths))
        if self.kind == "process":
            line = command_line.analyse(effect.argv) if effect.typed is None else command_line.parse(effect.typed)
            if not self.words or line.suspects is None:
                return True
            return any(command_line.resembles(suspect, self.words) for suspect in line.suspects)
        return self._matches_name(effect)

    def permits(self, effect: Effect) -> bool:
        """Whether an allow rule applies, to anything but a command line. The right to write includes reading."""
        if self.kind in ("fs_read", "fs_write"):
            return effect.kind in ("fs_read", self.kind) and self.path.matches(effect.target)
        if effect.kind != self.kind or (effect.private and not self.host.exact):
            return False
        return self._matches_name(effect)

    def _matches_name(self, effect: Effect) -> bool:
        if self.kind == "network":
            host, port = split_endpoint(effect.target)
            return self.host.matches(host, port or 0)
        return fnmatch.fnmatchcase(effect.target, self.pattern)


class Rules:
    def __init__(
        self, workspace: str, home: str, allow: Sequence[str] = (), ask: Sequence[str] = (), deny: Sequence[str] = ()
    ) -> None:
        self.allow = [Rule(text, workspace, home) for text in allow]
        files = [rule for rule in self.allow if rule.kind.startswith("fs_")]
        written = [prefix for rule in files if rule.kind == "fs_write" for prefix in rule.path.prefixes]
        self.writable = [workspace, *written, *filter(None, map(real_path, written))]
        """Where a command may have planted a link."""
        for rule in files:
            _follow_links(rule, self.writable)
        named = [prefix for rule in files for prefix in rule.path.prefixes]
        self.roots = list(dict.fromkeys([workspace, *(path for path in named if not within(path, workspace))]))
        """The workspace, and the places outside it that the user has opened."""
        self.ask = [Rule(text, workspace, home, anywhere=self.roots) for text in ask]
        self.deny = [Rule(text, workspace, home, anywhere=self.roots) for text in deny]
        for rule in (*self.ask, *self.deny):
            if rule.kind.startswith("fs_"):
                _follow_links(rule, ())


def planted(links: Sequence[str], writable: Sequence[str]) -> list[str]:
    """The links that a command could have made, or could replace."""
    return [link for link in links if any(within(os.path.dirname(link), folder) for folder in writable)]


def _follow_links(rule: Rule, writable: Sequence[str]) -> None:
    """A rule covers where the user's own links lead, as with a linked ~/data. No other link may widen it."""
    prefixes = list(rule.path.prefixes)
    for prefix in rule.path.prefixes:
        with contextlib.suppress(OSError):
            real, links = follow(prefix)
            if real not in prefixes and real != "/" and not planted(links, writable):
                prefixes.append(real)
    rule.path = rule.path.starting_from(prefixes)
