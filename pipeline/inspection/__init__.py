"""What is in a recording, told before a long run."""
