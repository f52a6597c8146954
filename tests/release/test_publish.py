"""scripts/publish-release, with a `gh` that only says what it was given."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest
from platforms import output_of

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
VERSION = output_of(SCRIPTS / "version").strip()
NAMES = {"one": f"quern-{VERSION}-web.tar.gz", "other": f"quern-{VERSION}-windows-x86_64.zip"}
SUMS = {folder: f"{hashlib.sha256(folder.encode()).hexdigest()}  {name}\n" for folder, name in NAMES.items()}


@pytest.fixture
def publish(tmp_path):
    for folder, name in NAMES.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text(folder)
        (tmp_path / folder / "SHA256SUMS").write_text(SUMS[folder])
    (tmp_path / "gh").write_text(
        '#!/bin/sh\nfor word; do case $word in *SUMS) cat "$word";; esac; done; echo "$@"'
    )
    (tmp_path / "gh").chmod(0o755)
    options = {
        "cwd": tmp_path,
        "env": {"PATH": f"{tmp_path}:{os.defpath}"},
        "capture_output": True,
        "text": True,
    }
    return lambda tag=f"v{VERSION}": subprocess.run([SCRIPTS / "publish-release", tag, *NAMES], **options)


def test_the_archives_go_with_one_list_of_checksums(publish):
    done = publish()
    assert done.stdout.startswith("".join(SUMS.values()) + f"release create v{VERSION} "), done.stderr
    assert all(f"/{name}" in done.stdout for name in NAMES.values())


def test_a_wrong_tag_publishes_nothing(publish):
    done = publish("v0.0.0")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("name", [NAMES["one"], f"quern-{VERSION}-unlisted.zip"])
def test_a_changed_or_unlisted_archive_publishes_nothing(publish, tmp_path, name):
    (tmp_path / "one" / name).write_text("changed")
    done = publish()
    assert (done.returncode, done.stdout) == (1, "") and name in done.stderr
