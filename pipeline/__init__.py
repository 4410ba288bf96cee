"""Graphs, Kafka, runners, the survey folder, exports, the web map and the command line."""
