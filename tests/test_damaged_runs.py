from pathlib import Path

import pytest

import forge


@pytest.mark.parametrize("name", ["results.json", "metrics.jsonl", "model.safetensors"])
@pytest.mark.parametrize("damage", [b'{"cut": ', b"[]", b"\xff", b"[" * 10**4], ids=["cut", "list", "binary", "deep"])
def test_resume_mends_a_damaged_file(cli, name, damage):
    Path("n.txt").write_text("A -> B\n")
    path = forge.train("stoichiometry", data="n.txt", out="run").path / name
    whole = path.read_bytes()
    path.write_bytes(damage)
    assert (cli("resume", "run").code, path.read_bytes()) == (0, whole)


@pytest.mark.parametrize("edit", [('"stoichiometry"', "[1]"), ("learn = false", "learn = 3"), ("learn", "lean")])
def test_a_slip_in_a_runs_config_is_named(refused, edit):
    Path("n.txt").write_text("A -> B\n")
    config = forge.train("stoichiometry", data="n.txt", out="run").config_file
    config.write_text(config.read_text().replace(*edit))
    assert "config.toml" in refused("resume", "run")
