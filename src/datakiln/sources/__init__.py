"""Where samples come from. Each module here exports its `Source` subclass as `SOURCE`."""
