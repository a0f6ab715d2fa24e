# PyPI's build of PyTorch brings several gigabytes of CUDA. For a GPU, put pytorch-gpu here.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch-cpu=2.14
  - numpy=2.5
  - scikit-learn=1.9
  - matplotlib-base=3.11
  - mypy=2.3
  - pytest=9
  - ruff=0.16
