# PyPI's build of PyTorch brings several gigabytes of CUDA. For a GPU, put pytorch-gpu here.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - numpy=2.4
  - scikit-learn=1.9
  - matplotlib-base=3.11
  - mypy=2.3
  - pytest=9
  - ruff=0.16
