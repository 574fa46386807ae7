"""A program that has `transformers` load the tokenizer in a folder, and saves what it made of it.

Its class has defaults which no file holds, and may overrule parts of tokenizer.json.
"""

import json
import sys
from pathlib import Path
from typing import Any


def _load(folder: Path) -> Any:
    import transformers

    settings, model = (_read(folder / name) for name in ("tokenizer_config.json", "config.json"))
    options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    vocabulary = folder / "vocab.txt"
    if settings.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type"):
        kind = transformers.AutoTokenizer
    elif vocabulary.exists():
        kind = transformers.BertTokenizer
        words = [w for w in vocabulary.read_text("utf-8").split() if w.isascii() and w.isalpha()]
        options["do_lower_case"] = settings.get("do_lower_case", all(map(str.islower, words)))
    else:
        kind = transformers.PreTrainedTokenizerFast
    return kind.from_pretrained(str(folder), **options)


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _pad_id(tokenizer: Any) -> int:
    """A model with no padding token, such as GPT-2, is padded with its end token."""
    ends = (tokenizer.eos_token, "<|endoftext|>", "</s>")
    for token in (tokenizer.pad_token, "[PAD]", "<pad>", *ends):
        if token and (found := tokenizer.backend_tokenizer.token_to_id(token)) is not None:
            return int(found)
    return 0


def _describe(folder: Path) -> dict[str, Any]:
    tokenizer = _load(folder)
    # A class that finds none of its own files makes an empty vocabulary, and says nothing.
    own = {"tokenizer.json", *tokenizer.vocab_files_names.values()}
    if not tokenizer.is_fast or not any((folder / name).exists() for name in own):
        raise ValueError(f"{type(tokenizer).__name__} cannot be made of it without Python code")
    templates = tokenizer.chat_template or {}
    special = tokenizer.special_tokens_map
    return {
        "definition": tokenizer.backend_tokenizer.to_str(),
        "split_special_tokens": bool(tokenizer.split_special_tokens),
        "pad_id": _pad_id(tokenizer),
        "pad_type": tokenizer.pad_token_type_id,
        "pad_left": tokenizer.padding_side == "left",
        "cut_left": tokenizer.truncation_side == "left",
        "end_id": tokenizer.sep_token_id if tokenizer.eos_token is None else tokenizer.eos_token_id,
        "special_tokens": {name: str(t) for name, t in special.items() if not isinstance(t, list)},
        "chat_templates": {"default": templates} if isinstance(templates, str) else templates,
    }


if __name__ == "__main__":
    # Where torch is installed, transformers would take seconds and a gigabyte to import it.
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        result = _describe(Path(sys.argv[1]))
    except Exception as error:  # the libraries raise nothing more specific
        result = {"error": " ".join(str(error).split())[:300] or repr(error)}
    Path(sys.argv[2]).write_text(json.dumps(result), "utf-8")
