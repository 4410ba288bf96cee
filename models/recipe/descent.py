"""Gradient descent on examples that other processes make. It uses a GPU where there is one."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..cores import usable_cores

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HALF_PRECISION = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()

Example = tuple[np.ndarray, ...]  # an image of bytes, then what is wanted of it
Maker = Callable[[Generator], Iterator[Example]]

_LARGEST_BATCH = 512
_POOL_BATCHES = 256  # with far fewer, a network learns the pool by heart

log = logging.getLogger(__name__)


class Course(NamedTuple):
    examples: int  # shown, repeats included
    rate: float  # at the largest batch
    reuse: float  # how often an example is shown: most cost more to make than to learn from
    least_batch: int = 32  # a short course needs steps more than large batches

    def scaled(self, length: float, pace: float = 1) -> "Course":
        return self._replace(examples=round(self.examples * length), rate=self.rate * pace)


class _Made(IterableDataset[Example]):
    def __init__(self, make: Maker, seed: int) -> None:
        self._make, self._seed = make, seed

    def __iter__(self) -> Iterator[Example]:
        worker = get_worker_info()
        return self._make(np.random.default_rng([self._seed, worker.id if worker else 0]))


def descend(
    rng: Generator, network: nn.Module, make: Maker, loss: Callable[..., Tensor], course: Course
) -> None:
    """`loss` takes the network and a batch of each part of an example."""
    batch = int(np.clip(course.examples // 4000 // 32 * 32, course.least_batch, _LARGEST_BATCH))
    steps, rate = course.examples // batch + 1, course.rate * (batch / _LARGEST_BATCH) ** 0.5
    network.to(DEVICE, memory_format=torch.channels_last).train()
    weights = [p for p in network.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in weights if p.ndim > 1], "weight_decay": 0.03},
        {"params": [p for p in weights if p.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)
    batches = _batches(_Made(make, int(rng.integers(2**31))), batch, course.reuse)
    # On a CPU it doubles the speed of plain layers, and halves that of depthwise ones.
    depthwise = any(getattr(layer, "groups", 1) > 1 for layer in network.modules())
    half = DEVICE.type == "cuda" or (HALF_PRECISION and not depthwise)
    recent = []
    for step, parts in zip(range(1, steps + 1), batches, strict=False):
        for group in optimiser.param_groups:
            group["lr"] = rate * min(step / (steps / 30 + 1), 1, 1.4 * (1 - step / steps) + 0.005)
        optimiser.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=half):
            value = loss(network, *parts)
        value.backward()
        nn.utils.clip_grad_norm_(weights, 10, foreach=True)
        optimiser.step()
        recent.append(value.detach())
        if step % max(steps // 8, 1) == 0:
            mean = torch.stack(recent).mean()
            log.info("%s step %d of %d: %.3f", type(network).__name__, step, steps, mean)
            recent.clear()
    network.cpu().eval()


def _batches(made: _Made, batch: int, reuse: float) -> Iterator[list[Tensor]]:
    """Draws from a pool of the latest examples."""
    loader = DataLoader(made, batch, num_workers=usable_cores() - 1, in_order=False)
    pool: list[Tensor] = []
    due = 0.0
    for count, fresh in enumerate(loader):
        pool = pool or [
            part.new_empty((_POOL_BATCHES * batch, *part.shape[1:]), device=DEVICE)
            for part in fresh
        ]
        for kept, part in zip(pool, fresh, strict=True):
            kept.split(batch)[count % _POOL_BATCHES].copy_(part)
        shown, due = divmod(due + min(reuse, 1 + count // 8), 1)
        for _ in range(int(shown)):
            rows = torch.randint(min(count + 1, _POOL_BATCHES) * batch, (batch,), device=DEVICE)
            yield [kept[rows] for kept in pool]
