"""`swathmap learn`: a detector from a few chips, by pretrained features and an SVM."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from . import labelled as given

if TYPE_CHECKING:
    from ...models.learning.learn import Taught


def learn(
    data: given.Data,
    out: given.Out,
    pixel_size: given.PixelSize = None,
    side: given.DataSide = None,
    background: given.Background = None,
    rename: given.Rename = None,
    backbone: Annotated[
        str,
        Option(
            metavar="NAME",
            help="With PyTorch: dinov2-sonar (best for large objects, but slow), alexnet, vgg16, "
            "vgg19 or any name of timm's.",
        ),
    ] = "bundled",
    weights: given.Weights = None,
    every_window: given.EveryWindow = False,
    seed: given.Seed = 0,
) -> None:
    """Make a detector from about 20 chips of each class, in seconds."""
    if weights and backbone.lower() == "bundled":
        raise BadParameter("name their network with --backbone.", param_hint="--weights")
    labelled = given.read_data(data, pixel_size, side, rename, background)

    def method(**options: Any) -> "Taught":
        from ...models.learning.features import load_backbone
        from ...models.learning.learn import learn

        return learn(labelled, load_backbone(backbone, weights), **options)

    remedy = "Add chips, with the object in the middle, and check that each class is one thing."
    given.teach(labelled, out, method, remedy, screened=not every_window, seed=seed)
