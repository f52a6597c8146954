"""Marks and options that several test files use."""

import os

import pytest

real_weights = pytest.mark.unsanitized("a window of real weights takes most of a minute under ASan")

EVERYTHING = bool(os.environ.get("QUERN_TEST_EVERYTHING"))
slow = pytest.mark.skipif(not EVERYTHING, reason="it runs with QUERN_TEST_EVERYTHING=1")

# A software driver takes seconds over each format's shaders, so only one run checks them all.
FEW_FORMATS = [] if EVERYTHING else ["--formats", "q4_k"]
