"""A figure for each dataset that TensorFlow Datasets has already prepared."""
