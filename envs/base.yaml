# For every job but those that read a source with an environment of its own. Jobs get datakiln
# itself through PYTHONPATH, so they always run the code that planned them.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy>=2.0
  - pydantic>=2.10
  - python-dateutil>=2.8
  - pyyaml>=6
  - pillow>=11.3
  - charset-normalizer>=3.4
  - humanize>=4.10
  - tenacity>=9
  - tqdm>=4.66
  - scipy>=1.13
  - requests>=2.32
  - urllib3>=2
  - fsspec>=2024.6
  - gcsfs
  - google-crc32c>=1.5
  - huggingface_hub>=0.26
  - jinja2>=3.1
  - matplotlib-base>=3.11
  - networkx>=3.3
  - openpyxl>=3.1
  - pyarrow-core>=17
  - libparquet
  - platformdirs>=4
  - pysoundfile
  - s3fs
  - scikit-learn>=1.5
  - tokenizers>=0.21,<1
  - pip
  - pip:
      - simplejpeg>=1.8  # not on conda-forge
      - datasketch>=2.0
      - opencv-python-headless>=4.10  # conda-forge's brings all of FFmpeg
      - pillow-heif
