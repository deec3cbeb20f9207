"""Middleware that protects the blobs of an upload from a concurrent deletion of the same content."""

from blindrun.http.middleware import Handler
from blindrun.storage.pins import hold_pins


def hold_request_pins(get_response: Handler) -> Handler:
    return hold_pins()(get_response)
