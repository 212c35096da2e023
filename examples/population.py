"""Train a small population, analyse it, and then ask a question of your own with the same measures."""

import numpy as np

import forge
from forge.analysis.population.decoding import Decoder
from forge.analysis.population.features import fixed
from forge.analysis.population.sample import Sample, grokked
from forge_apps.group.population.opening import member_arrays

run = forge.train("population", recipe="quick", seeds=4, lr=0.02, steps=1000)
analysis = forge.analyze(run, pairs=1)
print(*analysis.summary, f"Page: {analysis.report}", sep="\n")

population = forge.load(run)
best = max(population, key=lambda member: member.held_out_accuracy)
print(f"Seed {best.seed} at decay {best.decay} says that 40 + 10 = {best.model.multiply(['40'], ['10'])[0]}.")

# Dixon looks at the hidden layer and the readout. Does the embedding's spectrum carry over to a new seed?
sample = Sample(grokked(member_arrays(population)))
spectra = np.array([sample.blocks.energy(model.embedding).sum(1) for model in sample.models])
decoded = Decoder(sample.function_products, sample.seeds).decode(fixed(spectra))
print(f"Embedding spectrum: gap {decoded.gap.mean():.2f}, z = {decoded.z.mean():.1f}.")
