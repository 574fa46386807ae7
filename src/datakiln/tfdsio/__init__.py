"""Reads and writes the folders of TensorFlow Datasets. Only `builder` imports TFDS itself."""
