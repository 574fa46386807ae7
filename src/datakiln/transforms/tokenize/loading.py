"""Reads a tokenizer's files as `transformers.AutoTokenizer` does.

Its class matters: that has defaults which no file holds, and may overrule parts of tokenizer.json.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import (
    AddedToken,
    BertWordPieceTokenizer,
    Tokenizer,
    normalizers,
    pre_tokenizers,
    processors,
)

from datakiln.core.errors import KilnError
from datakiln.core.schema import Json

_LIKE_BERT = re.compile(
    "bert|(conv|distil|mobile|squeeze|megatron-|nomic_)bert|electra|ernie|layoutlm|lxmert|dpr.*"
    "|nezha|realm|retribert|visual_bert|align|bark|blip|bros|chinese_clip|flava|git|vilt"
)
_LIKE_GEMMA = re.compile("(recurrent_|t5)?gemma.*")
_LLAMA_MODELS = (None, "llama", "idefics", "idefics2")
"""Many other models name Llama's class too, and get their tokenizer.json as it is."""
_PAD_LEFT = ("llama", "codellama", "gemma", "cohere", "cohere2", "siglip2", "xlnet")
_SPECIAL = tuple(f"{use}_token" for use in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_DEFAULTS: dict[str, Json] = {
    "bert": {f"{use}_token": f"[{use.upper()}]" for use in ("unk", "sep", "pad", "cls", "mask")},
    "llama": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "gemma": {f"{use}_token": f"<{use}>" for use in ("bos", "eos", "unk", "pad", "mask")},
}
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class Style(NamedTuple):
    """How texts are brought to one length."""

    pad_id: int
    pad_type: int
    pad_left: bool
    cut_left: bool


def read_tokenizer(paths: Mapping[str, str]) -> tuple[Tokenizer, Style]:
    path = paths.get("tokenizer.json") or paths["vocab.txt"]
    settings = _read_json(paths, "tokenizer_config.json")
    if "added_tokens_decoder" not in settings:  # it took the place of two older files
        settings |= _read_json(paths, "special_tokens_map.json")
    model: Json = {}
    with contextlib.suppress(KilnError):  # a file of so common a name may be another program's
        model = _read_json(paths, "config.json")
    try:
        family = _family(settings, model)
        if "tokenizer.json" in paths:
            tokenizer = Tokenizer.from_file(path)
        else:
            tokenizer = _from_vocabulary(path, family, settings)
        byte_level = family == "llama" and "ByteLevel" in repr(tokenizer.pre_tokenizer)
        if family == "llama" and (byte_level or model.get("model_type") not in _LLAMA_MODELS):
            family = ""
        padding, truncation = tokenizer.padding or {}, tokenizer.truncation or {}
        settings = _DEFAULTS.get(family, {}) | settings
        _overrule(tokenizer, family, settings)
        _add_tokens(tokenizer, settings, _read_json(paths, "added_tokens.json"))
    except KilnError:
        raise
    except Exception as error:  # the library raises nothing more specific
        raise KilnError(f"{path} is not a tokenizer ({error}). Replace it.") from None
    usual_side = padding.get("direction", "left" if family in _PAD_LEFT else "right")
    return tokenizer, Style(
        _pad_id(tokenizer, settings),
        3 if family == "xlnet" else 0,
        settings.get("padding_side", usual_side) == "left",
        settings.get("truncation_side", truncation.get("direction")) == "left",
    )


def _read_json(paths: Mapping[str, str], name: str) -> Json:
    try:
        return dict(json.loads(Path(paths[name]).read_bytes())) if name in paths else {}
    except (OSError, ValueError, TypeError) as error:
        raise KilnError(f"{paths[name]} cannot be read as JSON ({error}). Replace it.") from None


def _family(settings: Json, model: Json) -> str:
    """The tokenizer's class, as in `llama` for LlamaTokenizerFast; empty if no file names one."""
    named = settings.get("tokenizer_class") or model.get("tokenizer_class")
    name: str = named or model.get("model_type") or ""
    name = name.removesuffix("Fast").removesuffix("Tokenizer").lower()
    if _LIKE_BERT.fullmatch(name):
        return "bert"
    return "gemma" if _LIKE_GEMMA.fullmatch(name) else name


def _from_vocabulary(path: str, family: str, settings: Json) -> Tokenizer:
    if family not in ("", "bert"):
        raise KilnError(
            f"{path} belongs to a tokenizer of the kind {family!r}, and only BERT's can be read "
            "from a vocab.txt. Give a folder with a tokenizer.json, as "
            "AutoTokenizer.from_pretrained(name).save_pretrained(folder) writes for most models."
        )
    special = {key: _content(settings.get(key) or each) for key, each in _DEFAULTS["bert"].items()}
    bert = BertWordPieceTokenizer(path, **special)
    if not family:
        words = (word for word in bert.get_vocab() if word.isascii() and word.isalpha())
        bert.normalizer.lowercase = all(map(str.islower, words))
    return Tokenizer.from_str(bert.to_str())


def _overrule(tokenizer: Tokenizer, family: str, settings: Json) -> None:
    """Where the class or the settings disagree with tokenizer.json, transformers goes by them."""
    prefix_space = settings.get("add_prefix_space")
    if family == "llama":
        with_space = "always" if settings.get("legacy") else "first"
        scheme = "never" if prefix_space is False else with_space
        tokenizer.normalizer = normalizers.Sequence([])
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    elif family == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([])
    elif isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key in _BERT_SETTINGS.keys() & settings.keys():
            setattr(tokenizer.normalizer, _BERT_SETTINGS[key], settings[key])
    elif isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) and prefix_space is not None:
        tokenizer.pre_tokenizer.add_prefix_space = prefix_space
    if tokenizer.post_processor is None:
        tokenizer.post_processor = processors.TemplateProcessing("$A:0", "$A:0 $B:1")
    tokenizer.encode_special_tokens = bool(settings.get("split_special_tokens"))


def _add_tokens(tokenizer: Tokenizer, settings: Json, ids: Json) -> None:
    """Add the tokens that only the settings have. `ids` is what added_tokens.json holds."""
    special = {_content(token): token for token in _special_tokens(settings)}
    if "added_tokens_decoder" in settings:
        numbered = {int(n): token for n, token in settings["added_tokens_decoder"].items()}
    else:
        own = tokenizer.get_added_tokens_decoder()
        numbered = {
            number: {"content": text, "special": text in special}
            for text, number in ids.items()
            if number not in own
        }
    tokenizer.add_tokens([_added(numbered[n], special=False) for n in sorted(numbered)])
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokenizer.add_tokens([_added(t, True) for text, t in special.items() if text not in known])


def _special_tokens(settings: Json) -> Iterator[Any]:
    """In the order in which they get ids, if they have none."""
    others = [key for key in settings if key.endswith("_token") and key not in _SPECIAL]
    yield from filter(None, map(settings.get, _SPECIAL))
    yield from (settings[key] for key in others if isinstance(settings[key], str))
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    yield from extra.values() if isinstance(extra, dict) else extra


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)


def _added(token: Any, special: bool) -> AddedToken:
    given = token if isinstance(token, dict) else {}
    options = {"special": special} | {key: given[key] for key in _TOKEN_OPTIONS if key in given}
    return AddedToken(_content(token), **options)


def _pad_id(tokenizer: Tokenizer, settings: Json) -> int:
    """A model with no padding token, such as GPT-2, is padded with its end token."""
    own = (tokenizer.padding or {}).get("pad_token")
    ends = (settings.get("eos_token"), "<|endoftext|>", "</s>")
    for token in (settings.get("pad_token"), own, "[PAD]", "<pad>", *ends):
        if token and (found := tokenizer.token_to_id(_content(token))) is not None:
            return int(found)
    return 0
