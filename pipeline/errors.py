"""Faults whose message is meant for the user or the model."""


class Fault(Exception):
    """Something that the reader can mend. The message names the cause, and trying again unchanged won't help."""


class Refused(Fault):
    """The rules forbid this change. A job that is refused has been answered, and is not tried again."""


class Outdated(Refused):
    """What was edited has changed since it was read."""


class Denied(Fault):
    """The token does not allow this."""


class NotFound(Fault):
    """Nothing in scope has that id."""


class Unavailable(Fault):
    """The worker isn't answering."""
