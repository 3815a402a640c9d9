"""Talking to a running explorer without a browser."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit


def request(address, path, body=None, headers=()):
    """The response and its content. No redirect is followed."""
    with closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        response = connection.getresponse()
        return response, response.read()


def cookie_from(printed):
    """The Cookie header of a browser that has opened the printed address."""
    response, _ = request(printed, f"/?{urlsplit(printed).query}")
    return response.getheader("set-cookie").partition(";")[0]
