import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from forge.cli import main

ROOT = Path(__file__).parent.parent
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Name a folder in FORGE_TEST_CACHE to keep the features of QM9 from one run of the tests to the next."""
    os.environ["FORGE_CACHE"] = os.environ.get("FORGE_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def on_cpu(request, monkeypatch):
    """Only the CPU promises equal bits, so a GPU is left to the tests that are about it."""
    if request.path.name != "test_cuda.py":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the figures takes longer than a small run."""
    monkeypatch.setattr("forge.runs.execute.write_report", lambda *arguments: None)


@pytest.fixture
def cli(capsys):
    """Run `forge-app` in this process."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def refused(cli, tmp_path):
    """Run a command that must exit with 2, say one thing and write nothing. Returns what it said."""

    def run(*arguments):
        before = sorted(tmp_path.rglob("*"))
        result = cli(*arguments)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result
        assert sorted(tmp_path.rglob("*")) == before
        return result.err

    return run


@pytest.fixture(scope="session")
def shared():
    def find(name):
        if not (path := ROOT.parent / "shared" / "data" / name).exists():
            pytest.skip(f"{name} is outside data that does not ship with the project")
        return path

    return find


def command(*arguments):
    return [sys.executable, "-m", "forge", *map(str, arguments)]


def in_subprocess(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, **options)
    return Result(done.returncode, done.stdout, done.stderr)
