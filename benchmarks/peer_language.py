"""The peers of bench_language.py. Each reads the JSON Lines in FOLDER/in.

python -m benchmarks.peer_language NAME FOLDER [TOKENIZER]
"""

import json
import sys
from pathlib import Path

_MARKED = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nYou are a helpful AI assistant named "
    "SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{% if m['role'] == 'assistant' %}"
    "{% generation %}{{ m['content'] }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m['content'] }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
)


def _texts(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_text().splitlines()]


def encode(folder: Path, path: str) -> None:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(path)
    for texts in map(_texts, (folder / "in").iterdir()):
        for start in range(0, len(texts), 100):
            tokenizer.encode_batch(texts[start : start + 100])


def _run_datatrove(folder: Path, *steps: object) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader

    pipeline, logs = [JsonlReader(str(folder / "in")), *steps], str(folder / "logs")
    LocalPipelineExecutor(pipeline, logging_dir=logs, skip_completed=False).run()


def tokenize(folder: Path, path: str) -> None:
    from datatrove.pipeline.tokens import DocumentTokenizer

    options = {"tokenizer_name_or_path": path, "eos_token": "<|endoftext|>"}
    _run_datatrove(
        folder, DocumentTokenizer(str(folder / "tokens"), shuffle_documents=False, **options)
    )


def decontaminate(folder: Path) -> None:
    import numpy as np
    import xxhash
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.utils.text import ngrams, simplify_text

    from benchmarks.peer_datatrove import Spaces

    def hashed(text: str) -> int:
        """Its own function gives xxhash a str, which xxhash 4 refuses."""
        return xxhash.xxh64_intdigest(text.encode())

    config, items = NGramsDecontConfig(n_grams=13), _texts(folder / "exam/0.jsonl")
    words = (simplify_text(item, config.norm_config).split() for item in items)
    hashes = [hashed(" ".join(run)) for each in words for run in ngrams(each, 13)]
    (folder / "index").mkdir(exist_ok=True)
    np.array(hashes, "<u8").tofile(folder / "index/exam.index.hashes")
    step = NGramsDecontFilter(str(folder / "index"), config, language=Spaces())
    step.hash_func = hashed
    _run_datatrove(folder, step)


def chats(folder: Path, path: str) -> None:
    import datasets
    import transformers
    from trl import pack_dataset

    tokenizer = transformers.AutoTokenizer.from_pretrained(path)

    def templated(batch: dict[str, list[object]]) -> dict[str, object]:
        found = tokenizer.apply_chat_template(
            batch["messages"], chat_template=_MARKED, return_assistant_tokens_mask=True
        )
        rows = zip(found["input_ids"], found["assistant_masks"], strict=True)
        labels = [[t if own else -100 for t, own in zip(*row, strict=True)] for row in rows]
        return {"input_ids": found["input_ids"], "labels": labels}

    datasets.disable_progress_bars()
    data = datasets.Dataset.from_json(f"{folder}/in/*.jsonl", cache_dir=str(folder / "cache"))
    packed = pack_dataset(data.map(templated, batched=True, remove_columns="messages"), 2048)
    packed.to_parquet(folder / "packed.parquet")
    print(json.dumps({"rows": len(packed), "tokens": sum(map(sum, packed["seq_lengths"]))}))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
