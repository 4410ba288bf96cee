"""Live work: the shore station, the feed on the boat, and their sources of pings."""
