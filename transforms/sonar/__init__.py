"""From pings to evidence: track, bottom, gain, tiles and detections."""
