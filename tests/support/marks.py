"""Marks that several test files use."""

import pytest

real_weights = pytest.mark.unsanitized("a window of real weights takes most of a minute under ASan")
