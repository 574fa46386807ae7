from tests.tools.detection import write


def example(folder):
    return write("coco", folder / "set")
