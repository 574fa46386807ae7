"""The cache of embeddings, with a model that gives an image's mean colour."""

import types

import numpy as np
from PIL import Image

from datakiln.core.schema import Field
from datakiln.pipeline.copies import sign
from datakiln.pipeline.copies.embeddings import Embedder
from tests.tools.planted import encoded


def test_a_jpeg_is_embedded_anew_when_it_is_read_in_grey(tmp_path, monkeypatch):
    model = types.SimpleNamespace(images=lambda images: np.mean(images, (1, 2)))
    monkeypatch.setattr(Embedder, "_cache", tmp_path)
    monkeypatch.setattr(Embedder, "_encoder", lambda *_: model)
    batch = {"image": [encoded(Image.new("RGB", (32, 32), "red"), "JPEG")]}

    def colour(channels):
        schema = {"image": Field("image", "uint8", (None, None, channels), encoding="image")}
        embeddings = Embedder(None, None, "d").embeddings(schema, ["image"])
        signatures = sign(batch, schema, ["image"])
        embeddings.fill(signatures, lambda _: batch)
        return embeddings.read(signatures["exact"], "vector")[0]

    assert [np.ptp(colour(channels)) > 200 for channels in (3, 1, 3)] == [True, False, True]
