# What users have, and TDSL's own build does not need.
name: tdsl-routes
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake>=3.20
  - make
  - ninja
  - pkg-config
  - python=3.12
  - pip
  - setuptools>=77
  - numpy=2
  - pytorch-cpu=2.10
  - jax=0.10
  - jaxlib=0.10=cpu*
