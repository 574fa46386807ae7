"""Runs datatrove's MinHash stages on JSON Lines: signatures, buckets and clusters.

    python peer_datatrove.py FOLDER SCRATCH [WORKERS]

The settings are datatrove's defaults, except that words are split at spaces. Its usual tokenizer
for English is spaCy's, which does more work. The last line printed is JSON: the number of documents
that the clusters would remove.
"""

import json
import sys
from pathlib import Path

import xxhash
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.minhash import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupSignature,
)
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.word_tokenizers import WordTokenizer


class Spaces(WordTokenizer):
    def word_tokenize(self, text):
        return text.split()

    def sent_tokenize(self, text):
        return [text]

    def span_tokenize(self, text):
        return [(0, len(text))]


def main(folder: Path, scratch: Path, workers: int) -> None:
    config = MinhashConfig()
    signatures, buckets, removed = (str(scratch / n) for n in ("signatures", "buckets", "removed"))
    reader = JsonlReader(str(folder), glob_pattern="*.jsonl")
    signer = MinhashDedupSignature(signatures, config, language=Spaces())
    # Its own function gives xxhash a str, which xxhash 4 refuses. This one has the same values.
    signer._hash_func = lambda text: xxhash.xxh64_intdigest(text.encode())
    stages = [
        ([reader, signer], len(list(folder.glob("*.jsonl")))),
        ([MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([MinhashDedupCluster(buckets, removed, config)], 1),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        # Forks are waited for, so their CPU counts as this process's. A fork server's would not.
        LocalPipelineExecutor(
            pipeline,
            tasks=tasks,
            workers=min(workers, tasks),
            logging_dir=str(scratch / f"logs-{number}"),
            skip_completed=False,
            start_method="fork",
        ).run()
    size = sum(file.stat().st_size for file in Path(removed).glob("*.remove"))
    print(json.dumps({"removed": size // 4}))  # each is a 32-bit number


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 1)
