import re
import socket

import httpx
import pytest

from tests.support.installation import error_of, on_one_database


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"text": ', 400, "not valid JSON"),
        (b'{"text": "caf\xe9"}', 400, "UTF-8"),
        (b'{"text": "\\ud800"}', 400, "not valid JSON"),
        (b"[" * 100 + b"]" * 100, 400, "limit of 64 levels"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b"", 422, "body: Field required"),
        (b"[]", 422, "body:"),
        (b'{"text": 5}', 422, "text: Input should be a valid string"),
        (b'{"text": " "}', 422, "text: must not be blank"),
        (b'{"text": "Hi", "txet": 1}', 422, "txet: unknown key"),
        (b'{"text": "%b"}' % (b"x" * 2_000_001), 422, "at most 2000000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_message_names_its_fault_and_starts_nothing(user, body, status, cause):
    path = f"/api/chats/{user.chat()}/messages"
    reply = user.post(path, content=body, headers={"Content-Type": "application/json"})
    assert cause in error_of(reply, status)
    assert user.read("/api/runs")["items"] == []


def test_unknown_names_and_ids_are_named(user):
    assert "no agent cook" in error_of(user.post("/api/chats", json={"agent": "cook"}), 404)
    assert "no model big" in error_of(user.post("/api/chats", json={"model": "big"}), 404)
    assert "data_class" in error_of(user.post("/api/chats", json={"data_class": "secret"}), 422)
    assert "Content-Type" in error_of(user.post("/api/chats", content="{}"), 400)
    for path in ("/api/chats/%00", "/api/runs/x", "/api/nothing"):
        assert error_of(user.get(path), 404)


@on_one_database
def test_an_oversized_request_is_refused_before_its_body_is_sent(freehold):
    with socket.create_connection(("127.0.0.1", freehold.port)) as connection:
        connection.sendall(
            b"POST /api/sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@on_one_database
def test_an_oversized_request_without_a_length_is_refused_at_the_limit(user):
    reply = user.post("/api/chats", content=iter([bytes(1 << 20)] * 17))
    assert "limit of 16 MiB" in error_of(reply, 413)


@on_one_database
def test_health_the_api_document_and_the_page_need_no_key_and_load_nothing_remote(freehold):
    assert httpx.get(f"{freehold.url}/healthz").status_code == 200
    assert "/api/chats/{id}/messages" in httpx.get(f"{freehold.url}/openapi.json").json()["paths"]
    page = httpx.get(freehold.url)
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert {
        address.split("/")[1] for address in re.findall(r'(?:src|href)="(.*?)"', page.text)
    } == {"assets"}
