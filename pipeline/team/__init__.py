"""Team mode: the queue on Redis, the table in object storage, and what is shared."""
