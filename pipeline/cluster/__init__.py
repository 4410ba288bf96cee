"""The chain on Beam's distributed runners: batch from any file system, and a fleet from Kafka."""
