"""The LanceDB table: records, commits, history, erasure and upkeep."""
