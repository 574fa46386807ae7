# For the jobs that fetch, list and scan `source: huggingface`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0.1
  - pydantic>=2.11
  - pyyaml>=6
  - pillow>=11.3
  - requests>=2.33
  - urllib3>=2
  - google-crc32c>=1.5
  - humanize>=4.10
  - ftfy>=6.3
  - python-xxhash>=3.5
  - pyarrow>=19
  - platformdirs>=4
  - scikit-learn>=1.5
  - tenacity>=9
  - tqdm>=4.66
  - pysoundfile
  - scipy>=1.13
  - fsspec>=2024.6
  - pip
  - pip:
      - chardet>=7.8
      - datasets>=4
      - simplejpeg>=1.8  # not on conda-forge
      # For steps that run before the splits are assigned.
      - opencv-python-headless>=4.10.0.84
      - transformers>=5
