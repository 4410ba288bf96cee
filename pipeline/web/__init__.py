"""The web map: a Starlette server and the page that it serves."""
