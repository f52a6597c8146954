"""A hub that says too much is refused."""

import json

from mock_hub import Reply


def answer_listing_with(hub, reply):
    hub.publish("a/b", {"m.gguf": b"weights"})
    hub.tamper = lambda request, _: reply if "/tree/" in request.path else None


def test_a_huge_page(hub, client):
    answer_listing_with(hub, Reply(body=b" " * (64 << 20) + b"[]"))
    assert "passes 67,108,864 bytes" in client.fetch().error("network")


def test_too_many_files(hub, client):
    files = [{"type": "file", "oid": "0" * 40, "size": 0, "path": str(number)} for number in range(200_001)]
    answer_listing_with(hub, Reply(body=json.dumps(files).encode()))
    assert "200,000 files" in client.fetch().error("unsupported")


def test_a_huge_error_page(hub, client):
    answer_listing_with(hub, Reply(404, b" " * (2 << 20)))
    assert "overlong reply" in client.fetch().error("network")
