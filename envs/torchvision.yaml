# For the jobs that fetch and scan `source: torchvision`.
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
  - pytorch-cpu
  - scipy
  - torchvision
  - pip
  - pip:
      - simplejpeg>=1.8
