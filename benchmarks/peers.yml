name: tdsl-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - jax
  - jaxlib=*=cpu*
  - numpy=2
  - transformers
