"""The environment: folders, tokens, proxies and certificates."""

import ssl
import subprocess

import pytest
from mock_hub import MockHub

FILES = {"m.gguf": b"weights"}


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": ""}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "${HOME}/$NOT_SET$"}, "$NOT_SET$"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/c/"}, "c"),
    ],
)
def test_the_cache_folder(hub, client, tmp_path, variables, cache):
    commit = hub.publish("a/b", FILES)
    outcome = client.fetch(**{"HOME": tmp_path, "HF_HOME": None} | variables)
    assert outcome.path == tmp_path / cache / "models--a--b/snapshots" / commit / "m.gguf"
    assert outcome.path.read_bytes() == b"weights"


def test_unusable_settings_are_named(hub, client):
    assert "set HF_HOME" in client.fetch(HOME=None, HF_HOME=None).error("invalid_argument")
    assert "HF_ENDPOINT" in client.fetch(HF_ENDPOINT=hub.url.removeprefix("http://")).error(
        "invalid_argument"
    )
    message = client.fetch(HF_TOKEN="secret\r\nX-Other: 1").error("invalid_argument")
    assert "HF_TOKEN" in message and "secret" not in message
    assert not hub.requests


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_where_the_token_comes_from(hub, client, tmp_path, encoding):
    def sent(**variables):
        client.fetch(**variables)
        return hub.requests.pop().headers.get("authorization")

    assert sent() is None
    client.home.mkdir()
    (client.home / "token").write_text("saved\r\n", encoding)
    (tmp_path / "other").write_text("other")
    assert sent() == "Bearer saved"
    assert sent(HF_TOKEN_PATH=tmp_path / "other") == "Bearer other"
    assert sent(HF_TOKEN=" given\n") == "Bearer given"
    assert sent(HF_HUB_DISABLE_IMPLICIT_TOKEN="1") is None


@pytest.mark.parametrize("stranger", ["another port", "another host"])
def test_the_token_goes_to_the_endpoint_alone(hub, client, stranger):
    hub.publish("a/b", {"README.md": b""} | FILES, token="secret", gated=True)
    hub.publish("a/open", {"README.md": b""} | FILES)
    hub.page_size = 1
    elsewhere = hub.storage_url if stranger == "another port" else hub.url.replace("127.0.0.1", "localhost")

    def point_elsewhere(request, reply):
        if "Location" in reply.headers:
            reply.headers["Location"] = reply.headers["Location"].replace(hub.storage_url, elsewhere)
        if "Link" in reply.headers and "a/open" in request.path:
            reply.headers["Link"] = reply.headers["Link"].replace(hub.url, elsewhere)

    hub.tamper = point_elsewhere
    for name in ("a/b", "a/open"):
        assert (
            client.fetch(name, HF_TOKEN="secret", HF_ENDPOINT=hub.url + "/").path.read_bytes() == b"weights"
        )
    seen = {(f"http://{r.headers['host']}", r.headers.get("authorization")) for r in hub.requests}
    assert seen == {(hub.url, "Bearer secret"), (elsewhere, None)}


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxies(hub, client, variable):
    hub.publish("a/b", {"m.gguf": b"direct"})
    with MockHub() as proxy:  # it answers for whichever host it is asked about
        proxy.publish("a/b", {"m.gguf": b"proxied"})
        assert client.fetch(**{variable: proxy.url}).path.read_bytes() == b"proxied"
        assert not hub.requests
        outcome = client.fetch(**{variable: proxy.url}, NO_PROXY="127.0.0.1", HF_HOME=client.home / "second")
        assert outcome.path.read_bytes() == b"direct"


def test_certificates(hub, client, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "trusted/hub.pem"
    certificate.parent.mkdir()
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    with MockHub(tls) as secure:
        secure.publish("a/b", FILES)
        client.environment = secure.environment(client.home)
        assert "set SSL_CERT_FILE" in client.fetch().error("network")
        assert "no-such-file" in client.fetch(SSL_CERT_FILE=tmp_path / "no-such-file").error("network")
        trust = dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"], certificate)
        for variable, value in (trust | {"SSL_CERT_DIR": certificate.parent}).items():
            assert (
                client.fetch(HF_HOME=tmp_path / variable, **{variable: value}).path.read_bytes() == b"weights"
            )

        secure.storage_url = hub.storage_url
        assert "not HTTPS" in client.fetch(SSL_CERT_FILE=certificate).error("network")
        assert not hub.requests
