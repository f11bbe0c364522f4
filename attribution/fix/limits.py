"""What the scratch copy cannot do."""


class OutOfReach(Exception):
    """The recording does not show what a change would do to this answer. The message says why."""
