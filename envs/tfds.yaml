# For the jobs that fetch, prepare and scan `source: tfds`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0.1
  - pydantic>=2.11
  - pyyaml>=6
  - pillow>=11.3
  - ftfy>=6.3
  - python-xxhash>=3.5
  - pyarrow>=19
  - humanize>=4.10
  - tenacity>=9
  - tqdm>=4.66
  - scikit-learn>=1.5
  - requests>=2.33
  - urllib3>=2
  - google-crc32c>=1.5
  - importlib_resources
  - pandas
  - scipy>=1.13
  - fsspec>=2024.6
  - pip
  - pip:  # conda-forge's tensorflow-datasets is too old
      - chardet>=7.8
      - tensorflow
      - tensorflow-datasets>=4.9.10,<4.10
      - gdown>=7
      - simplejpeg>=1.8
      # For steps that run before the splits are assigned.
      - opencv-python-headless>=4.10.0.84
      - transformers>=5
