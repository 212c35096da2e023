import csv
import re
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted import TABLE, TRAIN, clock, clocks
from toys import assert_same_weights

import forge
from forge.analysis.layout import read_arrays
from forge.runs.results import json_ready
from forge.training.cohort import Cohort
from forge_apps.group.population.sections import population_sections
from forge_apps.group.population.settings import PopulationAnalyzeSettings

TINY = {"group": "Z7", "dim": 4, "seeds": 2, "lrs": "0.01,0.03", "weight_decays": 1, "cycles": "0.5-2/8", "steps": 12}
BRIEF = PopulationAnalyzeSettings(shuffles=20, pairs=1, bezier_steps=2)


def measured(models):
    sections = population_sections(models, BRIEF)
    return json_ready(sections[0].results["population"]), {one.title: one.finding for one in sections}


def test_the_default_is_dixons_experiment():
    task, settings = forge.prepare("population")
    members = settings.members()
    assert (len(members), len({one.seed for one in members}), settings.budget) == (220, 10, 6000)
    assert sum(one.weight_decay_peak is not None for one in members) == 40
    assert (task.examples.train.shape[1], task.examples.held_out.shape[1]) == (883, 1326)
    assert sum(weight.numel() for weight in task.build_model().parameters()) == 15_887
    assert forge.prepare("population", recipe="paper")[1].precision == "float32"


def test_one_rate_or_decay_narrows_the_grid():
    members = forge.prepare("population", seeds=1, lr=0.5)[1].members()
    assert (len(members), {one.lr for one in members}) == (10, {0.5})
    members = forge.prepare("population", seeds=1, weight_decay=0.7)[1].members()
    assert [(one.weight_decay, one.weight_decay_peak) for one in members] == [(0.7, None)] * 3


def test_a_grid_from_a_file_trains_loads_and_predicts(cli):
    Path("grid.toml").write_text(
        'group = "S3"\nseeds = 2\nseed = 5\nlrs = [0.01]\nweight_decays = [0.1, 1, 1]\ncycles = ["0.5-2/8"]\n'
        'steps = 12\nprecision = "float64"\nsnapshot_every = 6\n'
    )
    result = cli("population", "--config", "grid.toml", "--out", "run")
    assert result.code == 0
    assert "0 of 6 models grokked" in result.out
    population = forge.load("run")
    schedules = [(seed, decay) for seed in (5, 6) for decay in ("0.1", "1", "0.5-2/8")]
    assert [(member.seed, member.decay) for member in population] == schedules
    with Path("run/members.csv").open() as file:
        listed = [float(row["held_out_accuracy"]) for row in csv.DictReader(file)]
    assert listed == [member.held_out_accuracy for member in population]

    task, settings = forge.prepare("population", config="grid.toml")
    for step, loaded in ((12, population), (6, forge.load("run", step=6))):
        [solo] = forge.fit(task, settings.members()[5], steps=step)
        assert_same_weights(loaded[5].head, solo.model, 1e-9)

    Path("pairs.csv").write_text(f'a,b\n"{population.labels[1]}","{population.labels[2]}"\n')
    assert cli("predict", "run", "--input", "pairs.csv", "--output", "out.csv").code == 0
    votes = [member.model.multiply(*([label] for label in population.labels[1:3]))[0] for member in population]
    with Path("out.csv").open() as file:
        assert votes.count(next(csv.DictReader(file))["product"]) == max(map(votes.count, votes))

    analysed = cli("analyze", "run")
    assert analysed.code == 0
    assert "0 of 6 models" in analysed.out
    assert "so none is taken" in analysed.out


@pytest.mark.parametrize("head", ["dixon", "bilinear"])
def test_a_resumed_population_equals_an_unbroken_one(head, monkeypatch, no_report):
    whole, update = forge.train("population", head=head, out="whole", **TINY), Cohort.update

    def interrupted(cohort):
        update(cohort)
        if cohort.lead.step == 5:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cohort, "update", interrupted)
        forge.train("population", head=head, out="broken", **TINY)
    assert forge.resume("broken").model_file.read_bytes() == whole.model_file.read_bytes()
    assert forge.train("population", config=whole.config_file).model_file.read_bytes() == whole.model_file.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cycles", "2-1/100"], "LOW-HIGH/PERIOD"),
        (["--seeds", 300], "6,600 members"),
        (["--weight-decay-peak", 2], "--cycles"),
        (["--group", "Z401"], "limit is 400"),
        (["--group", "Z5", "--operation", "x-y mod 5"], "Give one of"),
    ],
)
def test_a_bad_grid_is_refused(arguments, cause, refused):
    assert cause in refused("population", *arguments)


def test_the_page_finds_what_was_planted():
    results, _ = measured(clocks())
    assert (results["budget"]["dominant"], results["budget"]["control"]) == (["2", "5"], "6")
    assert results["budget"]["correlation_p"] < 0.01
    assert results["scaffold"]["diagonal_contrast"] > 1000 > 3 > results["scaffold"]["shuffled_diagonal_contrast"]
    assert 1 < results["ladder"]["spaces"]["logits"]["raw"] < 6
    # The units differ only in their order, which alignment removes.
    assert results["ladder"]["spaces"]["hidden activations"]["raw"] == 0
    sets = results["decoding"]["sets"]
    assert sets["budget_collapsed"]["gap"] > 0.3 > abs(sets["control_random"]["gap"])
    assert results["interventions"]["blocks"][1]["mean_cosine"] > 0.9
    directions = results["perturbations"]["directions"]
    assert directions["scaled_readout"]["crossing"] is None
    assert directions["opposite"]["crossing"] < 100
    assert results["connectivity"]["pairs"][0]["linear"]["barrier"] == 0


def test_the_total_energy_decodes_models_that_differ_only_in_size():
    def total_alone(models):
        return measured(models)[0]["decoding"]["sets"]["control_total"]["mantel"]

    sizes = np.random.default_rng(0).uniform(1, 2, 24)
    assert total_alone([clock(size * np.ones(6), seed=n % 3) for n, size in enumerate(sizes)]) > 0.95
    turned = np.random.default_rng(0).uniform(1, 2, (24, 6))
    turned *= np.sqrt((1 + sizes / 100) / (turned**2).sum(1))[:, None]
    assert abs(total_alone([clock(row, seed=n % 3) for n, row in enumerate(turned)])) < 0.25


def test_files_get_the_measures_that_their_arrays_allow():
    pairs, files = np.indices(TRAIN.shape), []
    for model in clocks(3, 4):
        arrays = {"group": "Z13", "train": TRAIN, "seed": model.seed, "condition": model.settings["weight_decay"]}
        np.savez(f"{model.name}.npz", logits=model.logits(*pairs), readout=model.readout, **arrays)
        files.append(read_arrays(Path(f"{model.name}.npz")))
    results, findings = measured(files)
    taken = [key for key, value in results.items() if isinstance(value, dict)]
    assert taken == ["ladder", "budget", "decoding", "schedule"]
    assert "needs `hidden`" in findings["The Fourier scaffold"]
    assert "needs all the weights" in findings["Mode connectivity"]
    assert results["budget"]["dominant"] == ["2", "5"]


@pytest.mark.parametrize(
    ("change", "title", "statement"),
    [
        (lambda model: replace(model, seed=0), "Decoding the function's geometry", "needs 3 seeds"),
        (lambda model: replace(model, seed=None), "Mode connectivity", "`seed`"),
        (lambda model: replace(model, table=None), "The population", "accuracy of 12 is unknown"),
        (lambda model: replace(model, train=None), "Mode connectivity", "`train`"),
        (lambda model: clock(np.ones(6), seed=model.seed), "Decoding the function's geometry", "one function"),
        (lambda model: replace(model, readout=-model.readout), "The population", "0 of 12 models"),
        (
            lambda model: replace(model, table=np.where(TRAIN, 0, TABLE.cells)),
            "The irrep-energy budget",
            "Only a group",
        ),
        (lambda model: replace(model, given_logits=clock(np.ones(6)).logits), "Mode connectivity", "do not give"),
    ],
)
def test_what_cannot_be_measured_is_said_plainly(change, title, statement):
    assert statement in measured([change(model) for model in clocks(3, 4)])[1][title]


def test_a_trained_population_gets_its_whole_page():
    grid = {"seeds": 3, "lrs": 0.05, "weight_decays": "0.5,1", "cycles": "0.5-1/20,0.5-2/30", "steps": 60}
    axioms = {"associativity_weight": 1, "cancellation_weight": 1}
    run = forge.train("population", group="Z11", head="bilinear", dim=8, train_fraction=0.7, **grid, **axioms)
    analysis = forge.analyze(run, shuffles=5, pairs=1, bezier_steps=2)
    assert all(analysis.results["population"].values())
    assert len(list(analysis.figures.glob("*.png"))) == 8
    assert not re.search(r"\b(nan|inf)\b", " ".join(analysis.summary))
