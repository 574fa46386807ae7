# For every job but those that read a source with an environment of its own. Jobs get datakiln
# itself through PYTHONPATH, so they always run the code that planned them.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0.1
  - pydantic>=2.11
  - python-dateutil>=2.8
  - pyyaml>=6
  - pillow>=11.3
  - ftfy>=6.3
  - python-xxhash>=3.5
  - pyarrow>=19
  - humanize>=4.10
  - tenacity>=9
  - tqdm>=4.66
  - scipy>=1.13
  - requests>=2.33
  - urllib3>=2
  - fsspec>=2024.6
  - gcsfs
  - google-crc32c>=1.5
  - jinja2>=3.1
  - matplotlib-base>=3.11
  - networkx>=3.3
  - openpyxl>=3.1
  - platformdirs>=4
  - pysoundfile
  - s3fs
  - scikit-learn>=1.5
  - pip
  - pip:
      - chardet>=7.8
      - simplejpeg>=1.8  # not on conda-forge
      - opencv-python-headless>=4.10  # conda-forge's brings all of FFmpeg
      - pycocotools>=2.0.8
      - transformers>=5  # with tokenizers and huggingface_hub
      - pillow-heif
      - soxr>=0.5
