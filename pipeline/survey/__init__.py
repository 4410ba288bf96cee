"""The survey folder: its store and the files written beside it."""
