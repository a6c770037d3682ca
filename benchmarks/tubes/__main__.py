"""python -m benchmarks.tubes SPECIMENS MODEL [--count 900] [--steps 8500] [--start MODEL]

The folder SPECIMENS keeps the simulated volumes for another run. MODEL is the folder to write. The shipped
weights had 3500 steps without `batches._with_tails` and the weight against crowding, and 5000 more as here.
"""

import time
from pathlib import Path

import fire
import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.tubes.batches import batch
from benchmarks.tubes.specimens import specimen
from octa_monai.devices import reuse_freed_memory
from octa_monai.engines.optimizers import OrthogonalMomentum
from octa_monai.models.folders import save_model, start_from
from octa_monai.networks.tubes import TubeNet, in_cells

BATCH_VOXELS, WARM_UP, REPORT_STEPS = 290_000, 50, 500
WEIGHTS = torch.tensor([1.0, 3.0]).repeat_interleave(8)[:, None, None, None]  # axes are few beside the lumen


def _specimens(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if not (file := folder / f"{number}.npz").exists():
            np.savez(file, **specimen(number))
        with np.load(file) as arrays:
            yield dict(arrays)


def train(specimens, model, count=900, steps=8500, learning_rate=0.003, seed=0, start=None):
    """By plain cross-entropy, so that the outputs are chances."""
    reuse_freed_memory()
    torch.manual_seed(seed)
    rng, known = np.random.default_rng(seed), list(_specimens(Path(specimens), count))
    network = TubeNet()
    torch.nn.init.constant_(network.head.bias, -4)
    start_from(network, start)
    optimizer = OrthogonalMomentum(network.parameters(), learning_rate, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1, (1 - step / steps) / 0.7)
    )
    losses = []
    for step in range(1, steps + 1):
        volumes, labels = batch(rng, known, BATCH_VOXELS)
        logits = network(volumes)
        truth = in_cells(labels).contiguous(memory_format=torch.channels_last_3d).float()
        crowded = 1 + 10 * truth[:, :8].mean((1, 2, 3, 4), keepdim=True)  # or trunks would drown the rest
        loss = F.binary_cross_entropy_with_logits(logits.float(), truth, WEIGHTS / crowded.sqrt())
        optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(network.parameters(), 0.2).isfinite():
            optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % REPORT_STEPS == 0 or step == steps:
            provenance = {"data": {"source": "simulation"}, "specimens": count, "steps": step, "seed": seed}
            save_model(model, network, task="tubes", preset="fast", provenance=provenance)
            print(
                f"step {step}: loss {np.mean(losses[-REPORT_STEPS:]):.4f}, {time.process_time():.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    fire.Fire(train)
