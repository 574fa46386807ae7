"""Loading a model, with tiny ones that the tests make."""

import json

import pytest

from datakiln.core.errors import KilnError

pytestmark = pytest.mark.slow


def save(folder, model):
    import transformers

    model.save_pretrained(folder)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"]
    transformers.BertTokenizer({word: k for k, word in enumerate(words)}).save_pretrained(folder)
    return folder


@pytest.fixture
def transformers(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return pytest.importorskip("transformers")


def test_a_kernel_that_a_model_names_is_not_fetched(transformers, tmp_path):
    from datakiln.pipeline.copies.encoder import Encoder

    config = transformers.BertConfig(vocab_size=6, hidden_size=12, num_hidden_layers=1)
    file = save(tmp_path, transformers.BertModel(config)) / "config.json"
    kernel = {"attn_implementation": "kernels-community/flash-attn2"}
    file.write_text(json.dumps(json.loads(file.read_text()) | kernel))
    vectors, _ = Encoder(tmp_path, False, 1).texts(["a", "a a"])
    assert vectors.shape == (2, 12)


def test_a_model_that_needs_more_than_a_text_is_an_error(transformers, tmp_path):
    from datakiln.pipeline.copies.encoder import Encoder

    config = transformers.T5Config(vocab_size=6, d_model=8, d_ff=8, num_layers=1)
    with pytest.raises(KilnError, match="cannot embed this dataset's texts"):
        Encoder(save(tmp_path, transformers.T5Model(config)), False, 1)
