"""Marks and options that several test files use."""

import os

import pytest

real_weights = pytest.mark.unsanitized("a window of real weights takes most of a minute under ASan")

# A software driver takes seconds over each format's shaders, so only one run checks them all.
FEW_FORMATS = [] if os.environ.get("QUERN_TEST_EVERYTHING") else ["--formats", "f16,q4_k"]
