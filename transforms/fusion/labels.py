"""The model's labels as fusion needs them."""

from ...schemas.cards import Label, ModelCard
from ...schemas.errors import UserError
from ...schemas.settings import Settings


class Labels:
    """Labels by number, the survey's target first."""

    def __init__(self, settings: Settings, card: ModelCard) -> None:
        known = card.labels
        target = settings.target or next(iter(known))
        if target not in known:
            raise UserError(
                f"The model {card.name} has no label {target!r}. "
                f"Set target to one of: {', '.join(known)}."
            )
        self.target = known[target]
        self.names = [target, *(name for name in known if name != target)]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self._known = known
        # Labels of one scale are of like size, and a model may give one object any of them.
        self.scales = {
            label.name: number for number, scale in enumerate(card.scales) for label in scale.labels
        }

    def get(self, name: str) -> Label:
        """An operator may use a label that the model lacks. It is judged like the target."""
        return self._known.get(name, self.target)
