#!/usr/bin/env bash
# Runs a Python test with the environment's interpreter, which is first on the tests' PATH.
export TDSL_CACHE=$TEST_TMPDIR/tdsl
exec python3 -B "$@"
