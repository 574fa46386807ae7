def figure(path, category):
    """A bucket's figure cannot be a local file, so an empty one stands in for it."""
    if kiln.paths.figures_in_bucket:
        return touch(path)
    return report(update(path), category=category)
