"""Tests each route into a user's project, or those that are named. `./dev routes` runs it."""

import io
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import outside

# The longest first.
ROUTES = ["python", "bazel", "cmake", "archive", "page"]


def passes(route):
    start, log = time.monotonic(), io.StringIO()
    tests = unittest.TestLoader().loadTestsFromName(f"{route}_test")
    passed = unittest.TextTestRunner(log, verbosity=2).run(tests).wasSuccessful()
    verdict = "PASSED" if passed else "FAILED"
    print(f"{log.getvalue()}route:{route} {verdict} in {time.monotonic() - start:.0f}s", flush=True)
    return passed


def main():
    if unknown := set(sys.argv[1:]) - set(ROUTES):
        sys.exit(f"no route is named {', '.join(unknown)}; choose from {', '.join(ROUTES)}")
    outside.prefix()  # What the routes share is made before they start.
    with ThreadPoolExecutor(2) as pool:
        return 0 if all(list(pool.map(passes, sys.argv[1:] or ROUTES))) else 1


if __name__ == "__main__":
    sys.exit(main())
