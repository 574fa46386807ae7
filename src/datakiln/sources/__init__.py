"""Where samples come from. Each module or package here exports its `Source` as `SOURCE`."""

GROUPS = {"tables": ("text", "table", "chat"), "detection": ("coco", "yolo", "voc")}
"""The packages that hold several sources, each in a module of its name."""
