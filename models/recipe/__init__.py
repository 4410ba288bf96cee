"""How the bundled detector is made. `python -m swathmap.models.recipe --help` rebuilds it."""
