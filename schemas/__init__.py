"""What data looks like: records, Arrow schemas, topic encodings, settings and recording formats."""
