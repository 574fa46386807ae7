# For the jobs that fetch, list and scan `source: huggingface`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0
  - pydantic>=2.10
  - pyyaml>=6
  - pillow>=11.3
  - requests>=2.32
  - urllib3>=2
  - google-crc32c>=1.5
  - humanize>=4.10
  - charset-normalizer>=3.4
  - platformdirs>=4
  - scikit-learn>=1.5
  - tenacity>=9
  - tqdm>=4.66
  - datasets>=4
  - pysoundfile
  - pip
  - pip:
      - simplejpeg>=1.8  # not on conda-forge
      - datasketch>=2.0
