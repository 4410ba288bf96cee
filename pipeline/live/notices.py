"""Words for the operator, on standard error, above the live status if there is one."""

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


class Problem:
    """Something that can go wrong and come right. Each kind is told once while it lasts."""

    def __init__(self, recovery: str) -> None:
        self.text: str | None = None
        self._recovery, self._told = recovery, set[str]()

    def report(self, text: str, kind: str = "outage") -> None:
        if kind not in self._told:
            say(text)
        self._told.add(kind)
        self.text = text

    def clear(self) -> None:
        if self.text is not None:
            say(self._recovery)
        self._told.clear()
        self.text = None
