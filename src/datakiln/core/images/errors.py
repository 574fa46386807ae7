"""What can be wrong with one image."""

TRUNCATED = "truncated: the file ends before the image does"


class BadImage(Exception):
    """An image that cannot be used. The message is the reason, and the caller knows the name."""


class NotAnImage(BadImage):
    """A file in no format that datakiln reads."""
