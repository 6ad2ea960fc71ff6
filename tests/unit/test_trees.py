"""The two things that must stay right while a real file tree changes underneath them."""

import contextlib
import itertools
import os
import random
import shutil

import pytest

from roder_brokers import changes
from roder_brokers.beneath import Tree
from roder_brokers.tree_index import TreeIndex
from roder_kernel.events import ChangeIntended, PlannedChange
from roder_kernel.links import follow
from roder_kernel.paths import PathPattern
from support.outside import snapshot


@pytest.mark.anyio
@pytest.mark.parametrize("seed", range(5))
async def test_the_index_follows_any_changes(tmp_path, seed):
    chance = random.Random(seed)

    def somewhere():
        return tmp_path.joinpath(*chance.choices(["a", "b", ".env"], k=chance.randint(1, 3)))

    actions = [
        lambda: somewhere().mkdir(parents=True),
        lambda: somewhere().touch(),
        lambda: somewhere().rename(somewhere()),
        lambda: somewhere().rename(somewhere()),
        lambda: shutil.rmtree(somewhere()),
        lambda: somewhere().unlink(),
    ]
    with contextlib.closing(TreeIndex([PathPattern.parse(".env", "", "", anywhere=[str(tmp_path)])])) as index:
        for _ in range(150):
            for action in chance.choices(actions, k=4):
                with contextlib.suppress(OSError):
                    action()
            assert await index.paths() == set(map(str, tmp_path.rglob(".env")))


@pytest.mark.parametrize("seed", range(5))
def test_following_links_agrees_with_linux(tmp_path, seed):
    chance = random.Random(seed)

    def path():
        return "/".join(chance.choices(["a", "b", "c", "d", "..", ".", ""], k=chance.randint(1, 3))).lstrip("/") or "."

    root = tmp_path / "x/y/z"
    (root / "a/a").mkdir(parents=True)
    for link in ("b", "c", "a/b", "a/d", "a/a/c"):
        (root / link).symlink_to(chance.choice([path(), f"{root}/{path()}"]))
    existing = [asked for asked in (f"{root}/{path()}" for _ in range(300)) if os.path.exists(asked)]
    assert existing and all(follow(asked).real == os.path.realpath(asked, strict=True) for asked in existing)


class Crash(BaseException):
    pass


def test_a_change_cut_short_at_any_step_ends_whole_or_undone(tmp_path, monkeypatch):
    outcomes = set()
    for last_step in range(12):
        root = tmp_path / str(last_step)
        root.mkdir()
        for name in ("kept", "gone"):
            (root / name).write_bytes(b"old")
        before, tree, steps = snapshot(root), Tree(str(root)), itertools.count()
        old, new = changes.digest(b"old"), changes.digest(b"new")
        files = [(f"{root}/sub/made", None, new), (f"{root}/gone", old, None), (f"{root}/kept", old, new)]
        intent = ChangeIntended("c1", "call", [PlannedChange(*file) for file in files], [f"{root}/sub"])

        def mortal(function, steps=steps, last_step=last_step):
            def step(*args, **kwargs):
                if next(steps) == last_step:
                    raise Crash
                return function(*args, **kwargs)

            return step

        with monkeypatch.context() as patch, contextlib.suppress(Crash):
            for name in ("mkdir", "open", "link", "rename", "unlink"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            changes.commit(tree, intent, [changes.Staged(data, None) for data in (b"new", None, b"new")])
            changes.settle(tree, intent)
        outcomes.add(stands := changes.settle(tree, intent))
        tree.close()
        after = {str(path.relative_to(root)): data for path, (_, data) in snapshot(root).items()}
        assert after == {"kept": b"new", "sub": None, "sub/made": b"new"} if stands else snapshot(root) == before
    assert outcomes == {True, False}
