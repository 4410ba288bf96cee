"""From evidence to the map: passes, looks, cells and contacts."""
