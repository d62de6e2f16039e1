"""Plans what a confirmed delete takes, and removes every copy of it."""
