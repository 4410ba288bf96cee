"""A side-scan sonar simulator with ground truth: whole surveys as pings, and training tiles."""
