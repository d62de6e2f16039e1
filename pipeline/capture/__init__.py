"""A DSH turn becomes a candidate: parse, redact, filter."""
