"""What can be wrong with one clip."""

MOST_SAMPLES = 1 << 27
TOO_LONG = f"over {MOST_SAMPLES:,} samples: cut it up"
TRUNCATED = "truncated: the file ends before the sound does"


class BadAudio(Exception):
    """A clip that cannot be used. The message is the reason, and the caller knows the name."""
