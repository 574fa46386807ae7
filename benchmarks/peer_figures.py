"""The side of the figure benchmarks that needs TensorFlow.

    python peer_figures.py prepare DATA_DIR [STEP]   a small dataset for every STEP-th builder
    python peer_figures.py show DATA_DIR OUT [NAME ...]   tfds.show_examples on prepared datasets

Each prints what came of every dataset as JSON, on its last line.
"""

import itertools
import json
import shutil
import socket
import sys
import time
from pathlib import Path

import matplotlib
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from etils.epath import gpath
from tensorflow_datasets.core.utils import gcs_utils

DISTINCT, EXAMPLES = 12, 2000
SHARD_BYTES = 3_000_000
WORDS = ["the", "a", "kiln", "fires", "clay", "slowly", "while", "potters", "glaze", "bowls"]
features = tfds.features


def stay_offline():
    """Some builders fetch a list in their constructor. They must fail here without trying."""

    def refuse(*_, **__):
        raise OSError("this builder needs the network")

    def local_only(function):
        return lambda *a, **k: refuse() if "://" in f"{a}{k}" else function(*a, **k)

    gcs_utils._is_gcs_disabled = True
    socket.getaddrinfo = socket.socket.connect = refuse
    gpath._GPath._backend = property(local_only(gpath._GPath._backend.fget))
    for name in ("GFile", "exists", "glob", "isdir", "listdir", "stat", "walk", "copy"):
        setattr(tf.io.gfile, name, local_only(getattr(tf.io.gfile, name)))


def invent(feature, rng):
    """A value that the feature encodes. TFDS's own mock data breaks the rules of many features."""
    if isinstance(feature, features.TranslationVariableLanguages):
        return {language: words(rng) for language in (feature.languages or ["de", "en"])[:3]}
    if isinstance(feature, features.FeaturesDict):
        return {name: invent(inner, rng) for name, inner in feature.items()}
    if isinstance(feature, features.Sequence):
        usual = 8 if isinstance(feature, features.Dataset | features.Video) else 3
        return [invent(feature.feature, rng) for _ in range(feature._length or usual)]
    if isinstance(feature, features.BBoxFeature):
        return features.BBox(*rng.uniform(0.05, 0.4, 2), *rng.uniform(0.6, 0.95, 2))
    if isinstance(feature, features.ClassLabel):
        if not feature.num_classes:  # the builder would learn them from its download
            feature.names = WORDS[2:7]
        return int(rng.integers(feature.num_classes))
    if isinstance(feature, features.Text):
        return words(rng)
    if isinstance(feature, features.Audio):
        shape = [size or 8000 for size in feature.shape]
        chirp = np.sin(np.linspace(0, rng.uniform(40, 100), np.prod(shape)) ** 2) * 9000
        return chirp.reshape(shape).astype(feature.np_dtype)
    if isinstance(feature, features.Image):
        height, width, channels = (
            a or b for a, b in zip(feature.shape, (96, 128, 3), strict=False)
        )
        blocks = rng.integers(0, getattr(feature, "num_classes", None) or 255, (4, 4, channels))
        pixels = blocks[np.arange(height) * 4 // height][:, np.arange(width) * 4 // width]
        return pixels.astype(feature.np_dtype)
    info = feature.get_tensor_info()
    shape = [20 if size is None else size for size in info.shape]
    if info.np_dtype in (np.str_, np.object_):
        return np.array([words(rng) for _ in range(int(np.prod(shape)))], object).reshape(shape)[()]
    top = {"b": 2, "f": 1}.get(np.dtype(info.np_dtype).kind, 20)
    values = rng.random(shape) * top
    return np.asarray(values if top == 1 else np.floor(values)).astype(info.np_dtype)


def words(rng):
    return " ".join(rng.choice(WORDS, rng.integers(1, 6)))


def write(builder):
    """What `download_and_prepare` would leave, with invented examples."""
    info, folder = builder.info, Path(builder.data_dir)
    folder.mkdir(parents=True)
    rng, count, size = np.random.default_rng(0), 0, 0
    examples = (invent(info.features, rng) for _ in range(DISTINCT))
    records = itertools.cycle(map(info.features.serialize_example, examples))
    with tf.io.TFRecordWriter(str(folder / f"{info.name}-train.tfrecord-00000-of-00001")) as file:
        while count < EXAMPLES and size < SHARD_BYTES:
            record = next(records)
            file.write(record)
            count, size = count + 1, size + len(record)
    info.set_file_format("tfrecord", override=True)
    info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo("train", [count], size)]))
    info.features.save_config(folder)
    info.write_dataset_info_json(folder)
    if isinstance(info.metadata, tfds.core.MetadataDict) and "Beam" not in str(type(info.metadata)):
        info.metadata.save_metadata(folder)  # show_examples knows a graph by this


def prepare(data_dir, step="1"):
    outcomes = {}
    for name in tfds.list_builders(with_community_datasets=False)[:: int(step)]:
        try:
            builder = tfds.builder_cls(name)(data_dir=data_dir)
            builder.info.features.keys()
        except Exception as error:
            outcomes[name] = f"does not construct: {error.__cause__ or error!r:.200}"
            continue
        try:
            write(builder)
            outcomes[name] = "prepared"
        except Exception as error:
            shutil.rmtree(builder.data_dir)
            outcomes[name] = f"no examples: {str(error)[-300:]}"
    return outcomes


def show(data_dir, out, *names):
    matplotlib.use("Agg")
    from matplotlib import pyplot
    from tensorflow_datasets.core.visualization.show_examples import _ALL_VISUALIZERS

    outcomes = {}
    for name in names or sorted(path.name for path in Path(data_dir).iterdir()):
        started = time.process_time()
        try:
            folder = next(Path(data_dir, name).rglob("dataset_info.json")).parent
            builder = tfds.builder_from_directory(folder)
            if not any(visualizer.match(builder.info) for visualizer in _ALL_VISUALIZERS):
                raise ValueError("no visualizer")  # as show_examples would, a second later
            figure = tfds.show_examples(builder.as_dataset(split="train"), builder.info)
            figure.savefig(Path(out, f"{name}.png"))
            outcomes[name] = time.process_time() - started
        except Exception as error:
            outcomes[name] = f"{error!r:.200}"
        pyplot.close("all")
    return outcomes


if __name__ == "__main__":
    stay_offline()
    print("\n" + json.dumps({"prepare": prepare, "show": show}[sys.argv[1]](*sys.argv[2:])))
