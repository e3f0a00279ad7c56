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
  # A browser, and the libraries that it takes from the system if they are not here.
  - firefox
  - geckodriver
  - selenium
  - alsa-lib
  - dbus
  - gtk3
  - xorg-libxtst
