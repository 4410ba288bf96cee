"""Kafka: connections, topics, the ping source and the map sinks."""
