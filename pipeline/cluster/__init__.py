"""The chain on Beam's distributed runners: batch from any file system, and a fleet from Kafka."""

import logging

# Without the gcp extra, importing Beam warns of BigQuery, which nothing here uses.
logging.getLogger().addFilter(lambda record: not str(record.msg).startswith("apitools not found"))
