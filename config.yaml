# yaml-language-server: $schema=config.schema.json
#
# Examples. Replace them with your own datasets: docs/config.md lists every key.

datasets:
  # These need no download.

  digits:
    source: sklearn
    name: digits
    holdout: {val: 0.15, test: 0.15, seed: 0}
    formats: [webdataset]

  clrs:
    source: clrs
    algorithms: all
    formats: [npz, tfds]

  photos:
    source: images
    path: examples/photos/classes
    labels: folders
    resize: {size: 512x512, dtype: uint8}
    formats: [npz]
    license: CC-BY-2.0  # examples/photos/README.md has the credit

  noise:
    source: random_images
    count: 16
    size: 256x256
    formats: [npz]

  reviews:  # model-written and model-labelled
    source: text
    path: examples/reviews.csv
    text: text
    label: label
    holdout: {val: 0.25, seed: 0}
    formats: [parquet]

  shapes:
    source: python
    function: examples/shapes.py:records
    splits: [train, test]
    args: {count: {train: 300, test: 60}}
    steps:
      - filter: examples/shapes.py:is_large
      - map: examples/shapes.py:measure

  chats:  # model-written, with a toy tokenizer
    source: chat
    path: examples/chats/chats.jsonl
    tokenize: {tokenizer: examples/chats/tokenizer}
    pack: {length: 256}
    holdout: {val: 0.2}
    formats: [parquet]

  # These download something, so they are built only when named, as in `snakemake cifar10`.

  cifar10:
    source: torchvision
    name: CIFAR10
    holdout: {val: 0.2, seed: 25}
    formats: [webdataset]
    shard_size: 1000
    kubeflow: true
    on_demand: true

  tokenized_reviews:
    source: text
    path: examples/reviews.csv
    text: text
    label: label
    tokenize: {tokenizer: google-bert/bert-base-uncased, max_length: 32}
    formats: [parquet]
    on_demand: true

  imdb_reviews:
    source: tfds
    name: imdb_reviews/plain_text
    splits: [train, test]
    formats: [parquet]
    on_demand: true

  ag_news_subset:
    source: tfds
    name: ag_news_subset
    formats: [parquet]
    on_demand: true

  sst2:
    source: tfds
    name: glue/sst2
    splits: [train, validation, test]
    tokenize: {tokenizer: google-bert/bert-base-uncased, max_length: 128}
    formats: [parquet]
    on_demand: true

  cola:
    source: tfds
    name: glue/cola
    splits: [train, validation, test]
    formats: [parquet]
    on_demand: true
