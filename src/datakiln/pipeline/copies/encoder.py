"""Runs a model of Hugging Face's `transformers` on images or texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array
from datakiln.core.system.store import read_json
from datakiln.pipeline.copies.scratch import chunks

_TEXTS_AT_ONCE = 32
_MOST_TOKENS = 512


class Encoder:
    """Gives a vector for each sample, on a GPU if there is one.

    Args:
        folder: The model's files.
        of_images: Whether it is to see images, and not texts.
        threads: For the work on the processor.
    """

    def __init__(self, folder: Path, of_images: bool, threads: int) -> None:
        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder, self._device = folder, "cuda" if torch.cuda.is_available() else "cpu"
        reader = transformers.AutoImageProcessor if of_images else transformers.AutoTokenizer
        options = {"local_files_only": True, "trust_remote_code": False}
        kind, wanted = ("images", "pixel_values") if of_images else ("texts", "input_ids")
        try:
            # A model's config may name kernels, which are code that would be fetched from the Hub.
            built_in = {"attn_implementation": None, "experts_implementation": None}
            model = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, **options, **built_in
            )
            self._model = model.to(self._device).eval().requires_grad_(False)
            # A model such as CLIP has a tower for each kind.
            self._tower = getattr(model, f"get_{kind[:-1]}_features", None)
            if not self._tower and model.main_input_name != wanted:
                raise ValueError("it is a model for another kind of data")
            self._prepare = reader.from_pretrained(folder, **options)
            if not of_images:
                self.texts(["a"])  # one that is made to write texts, as T5 is, fails only here
        except Exception as error:  # each kind of model fails in its own way
            cause = str(error).strip().partition("\n")[0]
            raise KilnError(
                f"audit.model: {folder} cannot embed this dataset's {kind}: {cause}\nName one such "
                "as facebook/dinov2-small for images, or sentence-transformers/all-MiniLM-L6-v2."
            ) from None

    def images(self, images: Sequence[Image.Image]) -> Array:
        """An (N, D) array for a few RGB images."""
        inputs = self._prepare(images=list(images), return_tensors="pt").to(self._device)
        if self._tower:
            return _to_array(self._tower(**inputs).pooler_output)
        # Not `pooler_output`: a classifier's files lack its weights, which would then be random.
        states = self._model(**inputs).last_hidden_state
        if states.ndim == 4:
            return _to_array(states.mean((2, 3)))
        has_summary = hasattr(getattr(self._model, "embeddings", None), "cls_token")
        return _to_array(states[:, 0] if has_summary else states.mean(1))

    def texts(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """An (N, D) array, and for each text whether the model saw all of it."""
        own = read_json(self._folder / "sentence_bert_config.json").get("max_seq_length")
        most = min(own or _MOST_TOKENS, self._prepare.model_max_length)
        by_first = read_json(self._folder / "1_Pooling/config.json").get("pooling_mode_cls_token")
        order = np.argsort([len(text) for text in texts], kind="stable")  # which spares padding
        vectors, whole = [], []
        for part in chunks(len(order), _TEXTS_AT_ONCE):
            some = [texts[at][: 20 * most].encode(errors="replace").decode() for at in order[part]]
            inputs = self._prepare(
                some, padding=True, truncation=True, max_length=most, return_tensors="pt"
            ).to(self._device)
            mask = inputs["attention_mask"]
            whole.append((mask.sum(1) < most).cpu().numpy())
            if self._tower:
                pooled = self._tower(**inputs).pooler_output
            else:
                states = self._model(**inputs).last_hidden_state
                pooled = states[:, 0] if by_first else (states * mask[..., None]).sum(1)
            vectors.append(_to_array(pooled))
        back = np.argsort(order)
        return np.concatenate(vectors)[back], np.concatenate(whole)[back]


def _to_array(vectors: Any) -> Array:
    return np.asarray(torch.nn.functional.normalize(vectors, dim=1).cpu().numpy())
