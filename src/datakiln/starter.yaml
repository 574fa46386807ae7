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
  #   resize: {size: 512x512}
  #   formats: [npz]

  # reviews:
  #   source: text
  #   path: reviews.csv
  #   text: text
  #   label: label
  #   formats: [parquet]
