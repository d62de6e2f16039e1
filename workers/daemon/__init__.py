"""The worker process: its life, its one writer and its HTTP API."""
