"""The records, the turn and the jobs, as plain values."""
