import ast
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import ROOT, command

import forge
from forge.registry import APPS


@pytest.mark.parametrize("name", [[], *([name] for name in [*APPS.names(), "analyze", "predict", "resume"])])
def test_help_imports_nothing_heavy(name):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*name, "--help")[1:]], capture_output=True, text=True
    )
    assert done.stdout.startswith("usage: forge-app")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "forge.cli" in imported
    assert not imported & {"torch", "numpy", "matplotlib", "rich"}


def test_help_shows_a_few_settings_and_help_all_the_rest(cli, capsys):
    shown = []
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit):
            cli("group", flag)
        shown.append(capsys.readouterr().out)
    assert all("--train-fraction" in text for text in shown)
    assert ["--grokfast-alpha" in text for text in shown] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grup", "Did you mean 'group'?"),
        ("group", "either --group"),
        ("group --group Z5 --head bilnear", "Did you mean 'bilinear'?"),
        ("group --group Z5 --optimizer moun", "Did you mean 'muon'?"),
        ("group --group Z5 --recipe papr", "Did you mean 'paper'?"),
        ("group --group Z5 --losses L1=2", "Did you mean 'l1'?"),
        ("group --group Z5 --losses l1=x", "no usable weight"),
        ("group --group Z5 --train-fracton 0.5", "Did you mean '--train-fraction'?"),
        ("group --group Z5 --train-fraction 30", "at most 1"),
        ("group --group Z5 --train-fraction 0.001", "none to train on"),
        ("group --group Z5 --lr -1e-3", "at least 0"),
        ("group --group Z5 --lr nan", "must be a number"),
        ("group --group Z5 --steps 1.5", "whole number"),
        ("group --group Z5 --steps", "expected one argument"),
        ("group --group Z5 --steps 5 --max-minutes 1", "Give one"),
        ("group --group Z5 --device cuda:99", "Use --device cpu"),
        ("group --group Z5 --device tpu", "Choose from"),
        ("group --group Z5 --optimizer levenberg-marquardt --out a/b/c", "least-squares task"),
        ("group --group Z5 --config absent.toml", "absent.toml"),
        ("group --group Z5 stray", "follows no option"),
        ("group --group Z5 --dim 4096 --rank 1024", "Lower --dim or --rank"),
        ("group --group S99", "between 2 and 6,000"),
        ("group --group Z5xY5", "names no group"),
        ("group --table absent.csv", "absent.csv"),
        ("qm9 --target u", "Did you mean 'u0'?"),
        ("resume nowhere", "is not a run"),
        ("resume", "RUN is needed"),
        ("predict nowhere --input a --output b", "is not a run"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(refused, arguments, message):
    assert message in refused(*arguments.split())


def test_a_flag_beats_the_file_which_beats_the_recipe(cli):
    Path("my.toml").write_bytes(
        '\ufeffgroup = "Z5"\r\nrecipe = "paper"\r\ndim = 8\r\nrank = 3\r\nmax_minutes = 9\r\n'.encode()
    )
    assert cli("group", "--config", "my.toml", "--rank", 2, "--steps", 1, "--seed", 4, "--out", "run").code == 0
    config = forge.Run("run").config
    assert [config[key] for key in ("rank", "dim", "grokfast", "steps", "split_seed")] == [2, 8, 7.0, 1, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("weigth_decay = 1", "my.toml: there is no setting 'weigth_decay'. Did you mean 'weight_decay'?"),
        ("dim = true", "my.toml, key dim"),
        ("dim = ", "line 1"),
        ("app = 'qm9'", "is for `forge-app qm9`"),
        ("format_version = 2", "Upgrade"),
    ],
)
def test_a_bad_config_file(refused, text, message):
    Path("my.toml").write_text(text + "\n")
    assert message in refused("group", "--group", "Z5", "--config", "my.toml")


def test_paths_in_a_config_file_start_from_its_folder():
    Path("work").mkdir()
    Path("work/table.csv").write_text("0,1\n1,0\n")
    Path("work/my.toml").write_text("table = 'table.csv'\nsteps = 1")
    assert forge.train("group", config="work/my.toml").metrics["order"] == 2


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_progress_goes_to_a_terminal_and_results_to_standard_output():
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        command("group", "--group", "Z11", "--steps", 50),
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(theirs)
    shown = b""
    # A terminal gives at most 4 kB at a time, and on Linux ends with an error.
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    out = process.communicate()[0]
    assert b"50/50" in shown
    assert b"Report: " in out
    assert b"\x1b" not in out


def test_imports_point_one_way():
    sources = [path for package in ("forge", "forge_apps") for path in (ROOT / package).rglob("*.py")]
    assert len(sources) > 50
    for path in sources:
        own = ".".join(path.relative_to(ROOT).parts[:2])
        for node in ast.walk(ast.parse(path.read_bytes())):
            modules = (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else [name.name for name in node.names]
                if isinstance(node, ast.Import)
                else []
            )
            assert all(module.startswith(own) for module in modules if module.startswith("forge_apps")), path
