import shutil

from roder_cli import demo


def test_the_demo_fixes_a_test_is_refused_twice_and_leaves_nothing(roder, model):
    scratch = roder.root / "scratch"
    scratch.mkdir()
    roder.env["TMPDIR"] = str(scratch)
    (roder.config_dir / "config.toml").write_text("reading this would be an error")
    before = set(roder.root.rglob("*"))
    run = roder.run("demo")
    assert run.code == 0, run.stdout + run.stderr
    story = ["scripted", "FAILED", "divmod", "the tests pass", "could not read .env", "Connect a real model"]
    unwrapped = " ".join(run.stdout.split())
    places = [unwrapped.index(words) for words in story]
    assert places == sorted(places)
    assert "made-up-" not in run.stdout
    assert set(roder.root.rglob("*")) == before
    assert model.requests == []


def test_the_demo_fails_when_the_patch_does_not_cure_the_tests(tmp_path, monkeypatch, capsys):
    sample = shutil.copytree(demo._SAMPLE, tmp_path / "sample")
    tests = sample / "test_bill.py.txt"
    tests.write_text(tests.read_text().replace(", 1000)", ", 1001)"))
    monkeypatch.setattr(demo, "_SAMPLE", sample)
    assert demo.run_demo() == 1
    assert "NOT  the tests then passed" in capsys.readouterr().out


def test_the_demo_fails_when_a_refusal_does_not_happen(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_CONFIG", demo._CONFIG.replace('"process:', '"fs_read:.env", "process:'))
    assert demo.run_demo() == 1
    output = capsys.readouterr().out
    assert "NOT  reading .env was refused" in output
    assert "NOT  the key is in no result or journal" in output
