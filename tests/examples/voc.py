from tests.tools.detection import write


def example(folder):
    return write("voc", folder / "set")
