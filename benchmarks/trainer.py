"""The trainer's speed beside a plain PyTorch loop on the same model and batches, alone and in a population."""

import time
from contextlib import nullcontext
from itertools import product

import torch
from torch import nn

import forge
from forge.training.settings import TrainSettings
from forge.training.task import Task

STEPS = 100
CASES = {"Z11": {"dim": 16, "rank": 2}, "Z31": {"dim": 32, "rank": 2}, "Z97": {}}


def plain_loop(task: Task, settings: TrainSettings) -> float:
    model = task.build_model()
    optimizer = torch.optim.AdamW(model.parameters(), settings.lr, fused=True)
    axioms = settings.axiom_weights()
    weights = {"task": 1.0} | axioms
    started = time.perf_counter()
    for step in range(STEPS):
        terms = task.losses(model, task.batch(step, settings.batch_size, 0), axioms)
        optimizer.zero_grad()
        sum(weights[name] * term for name, term in terms.items()).backward()
        optimizer.step()
    return time.perf_counter() - started


def trainer(task: Task, settings: TrainSettings, members: int) -> float:
    started = time.perf_counter()
    forge.fit(task, settings, members=[{"seed": seed} for seed in range(members)])
    return (time.perf_counter() - started) / members


def on_cpu() -> None:
    common = {"optimizer": "adamw", "lr": 0.01, "fiber_lr": 0.01, "steps": STEPS, "eval_every": STEPS, "device": "cpu"}
    print("milliseconds a model-step, best of 3: plain loop, one member, 32 members")
    for group, size in CASES.items():
        prepared = forge.prepare("group", group=group, **common, **size)
        rounds = [(plain_loop(*prepared), trainer(*prepared, 1), trainer(*prepared, 32)) for _ in range(3)]
        print(group, size, *(f"{1000 * min(times) / STEPS:.2f}" for times in zip(*rounds, strict=True)), flush=True)


def plain_dixon(cells: torch.Tensor, steps: int, mixed: bool = False) -> float:
    """Seconds a step of Dixon's MLP as anyone would write it, with its data on the device."""
    layers = (nn.Embedding(47, 32), nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 47))
    model, pairs = nn.Sequential(*layers).to(cells.device), cells[:2].T.contiguous()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=1.0, fused=True)
    started = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast(cells.device.type, torch.bfloat16) if mixed else nullcontext():
            loss = nn.functional.cross_entropy(model(pairs), cells[2])
        loss.backward()
        optimizer.step()
    loss.item()
    return (time.perf_counter() - started) / steps


def dixons_population(device: str, steps: int) -> None:
    """Ten seeds at his 18 constant settings and, in place of his four cyclic ones, four more decays."""
    grid = [*product((0.005, 0.01, 0.02), (0.3, 0.5, 1, 1.5, 2, 3)), *product([0.01], (0.75, 1.25, 1.75, 2.5))]
    members = [{"seed": seed, "lr": lr, "weight_decay": decay} for seed in range(1, 11) for lr, decay in grid]
    options = {"head": "dixon", "recipe": "paper", "steps": steps, "eval_every": 2000, "device": device}
    task, settings = forge.prepare("group", group="Z47", train_fraction=0.4, **options)
    plain = min(plain_dixon(torch.from_numpy(task.examples.train).to(device), 500) for _ in range(3))
    for precision in ("mixed", "float32"):
        started = time.perf_counter()
        fits = forge.fit(task, settings, members=members, precision=precision)
        seconds = time.perf_counter() - started
        grokked = sum(fit.metrics["held_out_accuracy"] >= 0.95 for fit in fits)
        print(
            f"{len(fits)} of Dixon's MLPs, {steps:,} steps, {precision}: {seconds:.1f} s, {grokked} grokked;", end=" "
        )
        print(f"{plain * steps * len(fits) / seconds:.1f} times a plain loop's {1000 * plain:.3f} ms", flush=True)


if __name__ == "__main__":
    if torch.cuda.is_available():
        dixons_population("cuda", 6000)
    else:
        on_cpu()
