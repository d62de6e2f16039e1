"""Faults whose message is meant for the user or the model."""


class Fault(Exception):
    """Something that the reader can mend. The message names the cause, and trying again unchanged won't help."""


class Unavailable(Fault):
    """The worker isn't answering."""
