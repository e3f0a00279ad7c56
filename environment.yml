name: tdsl
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - bazel=7.7.1
  - openjdk=21
  - gxx=14
  - sysroot_linux-64=2.28
  - binutils
  - lld=20.1.8
  # Libraries. ANTLR's runtime ships GoogleTest 1.11's headers, hence that version.
  - antlr=4.13.1
  - antlr-cpp-runtime=4.13.1
  - fmt=12
  - gtest=1.11.0
  - gmock=1.11.0
  - cli11=2
  - nlohmann_json=3
  - xsimd=14
  - pcre2=10 # the tokenizer of examples/gpt2
  - dlpack=1.3
  # For tdslc-clang alone, which reads C and C++.
  - clangdev=20.1.8=default*
  - llvmdev=20.1.8
  # Tests: generated CUDA is compiled without a GPU.
  - cuda-nvcc=13.0
  - cuda-cudart-static=13.0
  - ocl-icd=2 # its driver is in tests/opencl/environment.yml
  - opencl-headers
  - python=3.12
  - numpy=2
  # The Python package
  - pip
  - setuptools>=77
  - scikit-learn=1 # the data of examples/digits
  # Linters
  - clang-tools=20.1.8
  - clang-20=20.1.8 # the intrinsics' headers, which clang-tidy needs
  - buildifier
  - ruff
  - mypy
