"""The cookie that stands for the API key."""

import time

import pytest
from fastapi import Request, Response

from statserve.api.http.access import Access
from statserve.api.http.policy import Policy, Role
from statserve.api.http.sessions import SESSION_SECONDS
from statserve.errors import Forbidden, Unauthorized
from statserve.settings import Settings

ACCESS = Access(Settings(api_key="full", predict_key="predict", root_path="/stats"))


def set_cookie(key="full", origin=b"http://example.test"):
    response = Response()
    ACCESS.sign_in(Request({"type": "http", "headers": [(b"origin", origin)]}), response, key)
    return response.headers["set-cookie"]


def signed_in():
    return {b"cookie": b"other=1; " + set_cookie().partition(";")[0].encode()}


def test_it_holds_no_key_and_is_kept_from_scripts_and_other_sites():
    assert {"HttpOnly", "SameSite=lax", "Path=/stats"} <= set(set_cookie().split("; "))
    assert "full" not in set_cookie()
    assert "Secure" not in set_cookie()
    assert "Secure" in set_cookie(origin=b"https://example.test")
    assert ACCESS.check("DELETE", Policy(), signed_in()) is Role.ADMIN
    with pytest.raises(Forbidden):
        ACCESS.check("DELETE", Policy(), signed_in() | {b"sec-fetch-site": b"same-site"})


@pytest.mark.parametrize("key", ["", "wrong", "predict", "\ud800"], ids=ascii)
def test_only_the_api_key_signs_in(key):
    with pytest.raises(Unauthorized):
        set_cookie(key)


def test_it_is_void_once_altered_expired_or_outranked_by_a_header(monkeypatch):
    headers = signed_in()
    altered = {b"cookie": headers[b"cookie"].replace(b"session=", b"session=\xff")}
    for access, sent in [
        (ACCESS, altered),
        (ACCESS, headers | {b"authorization": b"Bearer wrong"}),
        (Access(Settings(api_key="changed")), headers),
    ]:
        with pytest.raises(Unauthorized):
            access.check("GET", Policy(), sent)
    later = time.time() + SESSION_SECONDS + 2
    monkeypatch.setattr("time.time", lambda: later)
    with pytest.raises(Unauthorized):
        ACCESS.check("GET", Policy(), headers)
