"""Dixon's experiment: its speed, and the populations behind docs/claims.md.

python benchmarks/population.py speed [STEPS]     the whole grid beside a plain PyTorch loop
python benchmarks/population.py quick             the quick recipe, then its analysis
python benchmarks/population.py NAME... FOLDER    train and analyse these populations, keeping what FOLDER has
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path

import torch
from common import timed
from trainer import plain_dixon

import forge
from forge.training.devices import pick_device

POPULATIONS = {
    "z47": "",
    "float32": "--recipe paper --seeds 1",
    "z53": "--group Z53 --recipe quick --seeds 10 --steps 3000 --cycles 0.5-2.5/1500,0.5-2.5/3000",
    "a5": "--group A5 --train-fraction 0.6 --steps 2400 --lr 0.02 --weight-decays 1,1.5,2,2.5,3,4 "
    "--cycles 1-3/1200,1-3/2400",
    "bilinear": "--head bilinear --steps 600 --cycles 0.3-2.5/150,0.3-2.5/300,0.3-2.5/600,0.5-2.0/300",
}


def speed(steps: int, folder: Path) -> None:
    cells = torch.from_numpy(forge.prepare("population")[0].examples.train).to(pick_device("auto"))
    plain = {mixed: 1 / min(plain_dixon(cells, 400, mixed) for _ in range(3)) for mixed in (False, True)}
    print(f"Plain loop, best of 3: {plain[False]:,.0f} model-steps a second; under autocast {plain[True]:,.0f}")
    for recipe, length in (("default", steps), ("paper", steps // 4)):
        run = forge.Run(folder / recipe)
        cost = timed("population", "--recipe", recipe, "--seed", 1, "--steps", length, "--out", run.path)
        rate, overall = run.metrics["model_steps_per_second"], run.metrics["members"] * length / cost.seconds
        print(f"{run.config['precision']}, {length:,} steps: {rate:,.0f} a second, {rate / plain[False]:.2f} times")
        print(f"  the whole command: {cost}, {overall:,.0f} a second, {overall / plain[False]:.2f} times", flush=True)


def train_and_analyse(words: str, run: forge.Run) -> None:
    if not run.results_file.exists():
        print("training:", timed("population", *shlex.split(words), "--seed", 1, "--out", run.path))
    print(*run.summary[:3], sep="\n")
    print("analysing:", timed("analyze", run.path), flush=True)
    print(*json.loads((run.path / "analysis.json").read_bytes())["summary"], sep="\n")


if __name__ == "__main__":
    what, *rest = sys.argv[1:] or ["speed"]
    with tempfile.TemporaryDirectory() as scratch:
        if what == "speed":
            speed(int(rest[0]) if rest else 6000 if torch.cuda.is_available() else 600, Path(scratch))
        elif what == "quick":
            train_and_analyse("--recipe quick", forge.Run(Path(scratch, "quick")))
        else:
            for name in sys.argv[1:-1]:
                train_and_analyse(POPULATIONS[name], forge.Run(Path(sys.argv[-1], name)))
