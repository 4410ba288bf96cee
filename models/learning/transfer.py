"""Transfer learning: a pretrained network, whole or cut short, fine-tuned under a new head."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...schemas.cards import ModelCard
from ...schemas.errors import UserError
from ..window import FLOOR, WINDOW_PX
from .features import Progress
from .graphs import window_model
from .labels import Labelled
from .learn import STAND_INS, Taught, held_out_scores, layout_of, with_background
from .networks import Network, export, nn, torch
from .samples import gather
from .screen import fit_screen
from .svm import folds

MAX_WINDOWS = 50_000  # 2 GB of pixels
_SCREEN_WINDOWS = 4000


@dataclass(frozen=True)
class Recipe:
    head_epochs: int = 3
    epochs: int = 30
    rate: float = 1e-4
    batch: int = 64
    imbalance: int = 32  # background windows for each object, mirrors included
    min_gain: float = 0.001  # stop when the validation loss has not fallen by this
    patience: int = 3  # in this many epochs


def train(
    data: Labelled,
    network: Network,
    recipe: Recipe,
    *,
    name: str,
    screened: bool = True,
    threads: int = 1,
    seed: int = 0,
    progress: Progress | None = None,
) -> Taught:
    objects = 2 * sum(data.counts.values())
    if objects * (1 + recipe.imbalance) > MAX_WINDOWS:
        raise UserError(
            f"{objects // 2:,} objects, mirrored, at 1:{recipe.imbalance} pass the limit of "
            f"{MAX_WINDOWS:,} windows. Lower --imbalance, or use fewer objects."
        )
    rng = np.random.default_rng(seed)
    wanted = objects * recipe.imbalance
    samples = gather(data, rng, (WINDOW_PX, WINDOW_PX), wanted)
    notes: list[str] = []
    if (samples.label == 0).sum() < wanted:
        samples, notes = with_background(samples, rng, min(wanted, STAND_INS))
    empty = np.flatnonzero(samples.label == 0)[:wanted]
    if len(empty) < wanted:
        notes.append(
            f"The background reached 1:{len(empty) / objects:.1f}, not 1:{recipe.imbalance}."
        )

    found = np.flatnonzero(samples.label)
    rows = np.concatenate([found, found, empty])
    windows, label = samples.windows[rows], samples.label[rows]
    windows[: len(found)] = samples.windows[found, ::-1]
    held = next(folds(label, samples.source[rows]))
    torch.manual_seed(seed)
    model = fine_tune(network, windows, label, held, recipe, samples.sided, rng, progress)
    scores = outputs(model, windows[held], recipe.batch).numpy()

    screen = None
    if screened:
        some = np.concatenate(
            [rng.permutation(part)[: _SCREEN_WINDOWS // 2] for part in (found, empty)]
        )
        is_object, source = samples.label[some] > 0, samples.source[some]
        screen = fit_screen(samples.windows[some], is_object, source, samples.sided, rng, threads)
    card = ModelCard(name, "window", samples.scales(FLOOR), FLOOR)
    content = window_model(
        export(model), screen.model if screen else None, card, layout_of(samples, screen)
    )
    return Taught(content, card, held_out_scores(samples, label[held], scores, FLOOR), notes)


def fine_tune(
    network: Network,
    windows: np.ndarray,
    label: np.ndarray,
    held: np.ndarray,
    recipe: Recipe,
    sided: bool,
    rng: Generator,
    progress: Progress | None = None,
) -> nn.Module:
    """The head alone and then the whole, kept as it was at its lowest loss on `held` windows."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    target = torch.as_tensor(label, dtype=torch.long, device=device)
    training = np.flatnonzero(~held)
    features = outputs(network.to(device).eval(), windows[training], recipe.batch).to(device)
    head = nn.Linear(features.shape[1], int(label.max()) + 1).to(device)
    model = nn.Sequential(network, head)

    def run_epoch(title: str, optimiser: torch.optim.Optimizer, logits: Callable) -> None:
        # Even batches: a last one of a single window would break batch normalisation.
        batches = np.array_split(rng.permutation(len(training)), -(-len(training) // recipe.batch))
        for done, batch in enumerate(batches, 1):
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits(batch), target[training[batch]]).backward()
            optimiser.step()
            if progress:
                progress(title, done, len(batches))

    def whole(batch: np.ndarray) -> torch.Tensor:
        pixels = windows[training[batch]]
        if not sided:
            pixels[::2] = pixels[::2, :, ::-1]
        return model(_tensor(pixels).to(device))

    def validation_loss() -> float:
        logits = outputs(model.eval(), windows[held], recipe.batch)
        return float(nn.functional.cross_entropy(logits, target[held].cpu()))

    optimiser = torch.optim.Adam(head.parameters(), recipe.rate)
    for epoch in range(1, recipe.head_epochs + 1):
        run_epoch(f"Head, epoch {epoch}", optimiser, lambda batch: head(features[batch]))

    optimiser = torch.optim.Adam(model.parameters(), recipe.rate)
    lowest, best, waited = np.inf, copy.deepcopy(model.state_dict()), 0
    for epoch in range(1, recipe.epochs + 1):
        model.train()
        run_epoch(f"All layers, epoch {epoch}", optimiser, whole)
        loss, waited = validation_loss(), waited + 1
        if loss < lowest - recipe.min_gain:
            lowest, best, waited = loss, copy.deepcopy(model.state_dict()), 0
        if waited == recipe.patience:
            break
    model.load_state_dict(best)
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def outputs(module: nn.Module, windows: np.ndarray, batch: int) -> torch.Tensor:
    device = next(module.parameters()).device
    with torch.no_grad():
        starts = range(0, len(windows), batch)
        return torch.cat(
            [module(_tensor(windows[at : at + batch]).to(device)).cpu() for at in starts]
        )


def _tensor(windows: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(windows[:, None], dtype=torch.float32)
