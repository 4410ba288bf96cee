"""How the bundled detector is made. `pipeline.rebuild` runs it."""
