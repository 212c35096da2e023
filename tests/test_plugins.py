import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, in_subprocess

import forge

EXAMPLE = ROOT / "examples" / "forge-clock"


def test_the_example_is_short():
    assert sum(len((EXAMPLE / name).read_text().splitlines()) for name in ("forge_clock.py", "pyproject.toml")) < 60


def test_the_example_installs_and_trains(tmp_path):
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", "site", EXAMPLE], check=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert "Learn to add hours on a clock." in in_subprocess("--help", env=env).out
    assert in_subprocess("clock", "--out", "clock", env=env).code == 0
    assert forge.Run("clock").metrics["loss"] < 0.01
    adamw = ["--optimizer", "adamw", "--weight-decay", 0, "--steps", 100]
    assert in_subprocess("group", "--group", "Z7", "--head", "phases", "--out", "z7", *adamw, env=env).code == 0
    assert forge.Run("z7").metrics["train_accuracy"] == 1
    Path("test_phases.py").write_text(
        "import torch, forge\nfrom forge.testing import TableHeadChecks\n"
        "class TestPhases(TableHeadChecks): head = 'phases'\n"
        "def test_load(): assert forge.load('clock')(torch.tensor([9]), torch.tensor([5])).argmax() == 2\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_phases.py"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@pytest.fixture
def stranger(tmp_path):
    """A package with a broken app, a name that clashes, a torch optimiser and a command that trains nothing."""
    info = tmp_path / "site" / "stranger-2.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 2.0\n")
    (info / "entry_points.txt").write_text(
        "[forge.apps]\nbroken = stranger_broken:App\nshout = stranger_shout:Shout\n"
        "[forge.heads.group_table]\nmlp = torch.nn:Linear\n[forge.optimizers]\nsgd = torch.optim:SGD\n"
    )
    (info.parent / "stranger_broken.py").write_text("raise RuntimeError('no flux capacitor')")
    (info.parent / "stranger_shout.py").write_text(
        "from dataclasses import dataclass\nfrom forge.apps import Command\n"
        "from forge.settings import Settings, setting\n"
        "@dataclass(frozen=True, kw_only=True)\nclass Words(Settings):\n"
        "    word: str = setting(help='A word.', positional=True)\n"
        "class Shout(Command):\n    settings_class = Words\n"
        "    def execute(self, settings): return [settings.word.upper()]\n"
    )
    return lambda *arguments: in_subprocess(*arguments, env=os.environ | {"PYTHONPATH": str(info.parent)})


def test_a_broken_plugin_is_named_and_breaks_nothing_else(stranger):
    assert stranger("--help").code == 0
    listing = stranger("list")
    assert listing.code == 0
    lines = listing.out.splitlines()
    assert [line.split()[0] for line in lines if "UNUSABLE" in line] == ["broken", "mlp", "mlp"]
    assert sum(line.startswith("forge.") for line in lines) == 7
    assert ["sgd", "stranger", "2.0"] in [line.split() for line in lines]
    broken = stranger("broken")
    assert broken.code == 2
    assert "stranger 2.0" in broken.err
    assert "no flux capacitor" in broken.err
    assert stranger("group", "--group", "Z5", "--steps", 2, "--optimizer", "sgd").code == 0
    assert stranger("shout", "hello").out == "HELLO\n"


def test_a_duplicate_name_is_an_error(stranger):
    result = stranger("group", "--group", "Z5", "--head", "mlp")
    assert result.code == 2
    assert "stranger 2.0" in result.err
    assert "forge-dad" in result.err
