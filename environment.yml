# What pip cannot supply. Everything else is in pyproject.toml, pinned by constraints.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10
  - torchvision=0.25
  - detectron2=0.6
  # The wheel of pyarrow, once imported, leaves torch with too old a C++ runtime.
  - pyarrow
  # detectron2 imports pkg_resources.
  - setuptools<82
  - pip
  # For linting and tests only.
  - actionlint
  - minio-server
  - postgresql
