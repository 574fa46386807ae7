"""The formats that a test can give any records."""

from datakiln.core import discovery
from datakiln.formats import get_format
from datakiln.formats._detection import DetectionFormat

GENERAL_FORMATS = tuple(
    name for name in discovery.names("formats") if not isinstance(get_format(name), DetectionFormat)
)
