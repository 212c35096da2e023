"""The trainer's speed beside a plain PyTorch loop on the same model and batches, alone and in a population."""

import time

import torch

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


if __name__ == "__main__":
    common = {"optimizer": "adamw", "lr": 0.01, "fiber_lr": 0.01, "steps": STEPS, "eval_every": STEPS, "device": "cpu"}
    print("milliseconds a model-step, best of 3: plain loop, one member, 32 members")
    for group, size in CASES.items():
        prepared = forge.prepare("group", group=group, **common, **size)
        rounds = [(plain_loop(*prepared), trainer(*prepared, 1), trainer(*prepared, 32)) for _ in range(3)]
        print(group, size, *(f"{1000 * min(times) / STEPS:.2f}" for times in zip(*rounds, strict=True)), flush=True)
