"""What can be wrong with one clip."""

TRUNCATED = "truncated: the file ends before the sound does"


class BadAudio(Exception):
    """A clip that cannot be used. The message is the reason, and the caller knows the name."""
