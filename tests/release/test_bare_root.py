"""The x86-64 archive on the least of Debian systems, which debootstrap makes once in build/bare-root."""

import os
import shutil
import ssl
import tempfile
from pathlib import Path

import pytest
from mock_hub import MockHub
from platforms import Under, output_of

ROOT = Path(__file__).resolve().parents[2] / "build/bare-root"


@pytest.fixture(scope="module")
def home(archive):
    """A folder in the root, where the root's own tar has unpacked the archive."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    if not (ROOT / "installed.txt").exists():
        shutil.rmtree(ROOT, ignore_errors=True)
        # In a namespace of its own, so that it can leave nothing mounted.
        output_of("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", ROOT)
        (ROOT / "installed.txt").touch()
    with tempfile.TemporaryDirectory(dir=ROOT / "tmp") as folder, archive.open("rb") as packed:
        output_of("chroot", ROOT, "tar", "-xzC", inside(folder), "--strip-components=1", stdin=packed)
        yield Path(folder)


def inside(path):
    return "/" / Path(path).relative_to(ROOT)


@pytest.fixture
def quern(home):
    # The loader finds a program's own folder through /proc.
    launcher = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={ROOT}"]
    program = Under(launcher, inside(home) / "bin/quern", home)
    program.environment = {"PATH": os.environ["PATH"], "HOME": str(inside(home))}
    return program


def test_it_generates_text(quern, home, smollm2):
    assert not list(ROOT.glob("usr/lib/*/libcurl*"))
    model = shutil.copytree(smollm2, home / "model")
    output, notes = quern.run(
        "run", inside(model), "-p", "What is the capital of France?", "--temp", 0, "-n", 16
    )
    assert "Paris" in output and "warning" not in notes


@pytest.mark.parametrize(
    "authorities",
    [
        "etc/ssl/certs/ca-certificates.crt",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "etc/ssl/ca-bundle.pem",
        "etc/ssl/cert.pem",
    ],
)
def test_it_trusts_each_distributions_authorities(quern, home, model, tmp_path, authorities):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    output_of(*request.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MockHub(tls) as hub:
        hub.publish("a/b", {"model.gguf": model})
        quern.environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(inside(home) / tmp_path.name)}
        assert "SSL_CERT_FILE" in quern.error("run", "a/b", "-p", "?")
        (ROOT / authorities).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(certificate, ROOT / authorities)
        try:
            assert quern("run", "a/b", "-p", "?") == "Yes€!"
        finally:
            (ROOT / authorities).unlink()
