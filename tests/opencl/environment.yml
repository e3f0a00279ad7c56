# The OpenCL driver that the tests run on. It cannot share an environment with LLVM 20's headers.
name: tdsl-pocl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pocl-cpu=7.1
