"""`swathmap train`: a detector by fine-tuning a pretrained network."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from . import labelled as given

if TYPE_CHECKING:
    from ...models.learning.learn import Taught


def train(
    data: given.Data,
    out: given.Out,
    pixel_size: given.PixelSize = None,
    side: given.DataSide = None,
    background: given.Background = None,
    rename: given.Rename = None,
    backbone: Annotated[
        str, Option(metavar="NAME", help="resnet50, xception, alexnet or any name of timm's.")
    ] = "resnet50",
    weights: given.Weights = None,
    stages: Annotated[
        int | None, Option(metavar="N", min=1, max=5, help="Keep only the network's first stages.")
    ] = None,
    imbalance: Annotated[
        int, Option(metavar="N", min=1, max=32, help="Background windows for each object.")
    ] = 32,
    head_epochs: Annotated[int, Option(metavar="N", min=0, help="For the new head alone.")] = 3,
    epochs: Annotated[int, Option(metavar="N", min=0, help="The most for all layers.")] = 30,
    rate: Annotated[float, Option(metavar="X", min=1e-7, max=1, help="Adam's step.")] = 1e-4,
    batch: Annotated[int, Option(metavar="N", min=4, help="Lower it to save memory.")] = 64,
    every_window: given.EveryWindow = False,
    seed: given.Seed = 0,
) -> None:
    """Fine-tune a pretrained network as a window classifier. Needs the `train` extra."""
    labelled = given.read_data(data, pixel_size, side, rename, background)

    def method(**options: Any) -> "Taught":
        from ...models.learning.networks import pretrained
        from ...models.learning.transfer import Recipe, train
        from ...models.window import WINDOW_PX

        network = pretrained(backbone, input_px=WINDOW_PX, stages=stages, weights=weights)
        recipe = Recipe(head_epochs, epochs, rate, batch, imbalance)
        return train(labelled, network, recipe, **options)

    remedy = "Add objects or raise --epochs. With few chips, `swathmap learn` does better."
    given.teach(labelled, out, method, remedy, screened=not every_window, seed=seed)
