"""What needs no atomic commit with a memory, as ids and numbers in a small SQLite file."""
