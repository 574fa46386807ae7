# For the jobs that fetch, prepare and scan `source: tfds`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0
  - pydantic>=2.10
  - pyyaml>=6
  - pillow>=11.3
  - charset-normalizer>=3.4
  - humanize>=4.10
  - tenacity>=9
  - tqdm>=4.66
  - scikit-learn>=1.5
  - requests>=2.32
  - urllib3>=2
  - google-crc32c>=1.5
  - importlib_resources
  - pandas
  - pip
  - pip:  # conda-forge's tensorflow-datasets is too old
      - tensorflow
      - tensorflow-datasets>=4.9.10,<4.10
      - gdown>=7
      - datasketch>=2.0
      - simplejpeg>=1.8
