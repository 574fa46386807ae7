"""What lies on an image and has to move with it: boxes, points and masks."""
