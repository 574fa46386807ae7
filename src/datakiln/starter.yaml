# Build everything with `datakiln build`, or a part, as in `datakiln build digits_train`.
datasets:
  digits:
    source: sklearn
    name: digits
    holdout: {val: 0.15, test: 0.15, seed: 0}
    formats: [webdataset]

  # photos:
  #   source: images
  #   path: photos/
  #   labels: folders
  #   stable: true  # new photos move no other between splits or shards
  #   holdout: {val: 0.2}
  #   resize: {shorter_side: 256}
  #   encode: {format: jpeg}
  #   formats: [webdataset]

  # reviews:
  #   source: text
  #   path: reviews.csv
  #   text: text
  #   label: label
  #   stable: true
  #   holdout: {val: 0.2}
  #   formats: [parquet]
