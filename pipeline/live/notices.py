"""Words for the operator, on standard error, above the live status if there is one."""

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


class Problem:
    """Something that can go wrong and come right. Each is told once, however long it lasts."""

    def __init__(self, recovery: str) -> None:
        self.text: str | None = None
        self._recovery = recovery

    def report(self, text: str) -> None:
        if self.text is None:
            say(text)
        self.text = text

    def clear(self) -> None:
        if self.text is not None:
            say(self._recovery)
        self.text = None
