#!/usr/bin/env bash
# Runs a Python test with the environment's interpreter, which is first on the tests' PATH.
exec python3 -B "$@"
