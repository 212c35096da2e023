"""The start of each seeded run of benchmarks/fuzz.py."""

import re
import runpy
from collections import Counter
from itertools import islice

import pytest
from conftest import ROOT

FUZZ = runpy.run_path(str(ROOT / "benchmarks" / "fuzz.py"))


@pytest.mark.parametrize("target", FUZZ["TARGETS"])
def test_mutated_text_is_read_soundly_or_refused(target):
    cases = list(islice(FUZZ["outcomes"](target, 0), 1500))
    assert [(text[:200], outcome) for text, outcome in cases if outcome not in ("read", "refused")] == []
    assert min(Counter(outcome for _, outcome in cases)[one] for one in ("read", "refused")) > 200


def backtrack(text, meaning):
    re.fullmatch("(a+)+b", "a" * 60)


@pytest.mark.parametrize(("check", "outcome"), [(backtrack, "Hang"), (divmod, "TypeError")])
def test_a_hang_and_a_traceback_are_caught(monkeypatch, check, outcome):
    monkeypatch.setitem(FUZZ["outcomes"].__globals__, "HANG_SECONDS", 0.05)
    monkeypatch.setitem(FUZZ["TARGETS"], "broken", FUZZ["TARGETS"]["formulas"]._replace(check=check))
    assert next(FUZZ["outcomes"]("broken", 0))[1].startswith(outcome)
