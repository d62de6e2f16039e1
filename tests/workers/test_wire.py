"""A worker may die at any byte of its reply."""

import socket

import pytest

from workers import wire

REPLY = b'HTTP/1.1 403 Forbidden\r\nContent-Length: 14\r\ncontent-type: application/json\r\n\r\n{"error":"no"}'


def received(sent):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(sent)
        return wire.receive(ours)


def test_a_reply_is_read_whatever_its_status():
    assert received(REPLY) == (403, b'{"error":"no"}')


def test_a_reply_that_is_cut_off_or_is_none_counts_as_a_lost_connection():
    for sent in (b"SSH-2.0-OpenSSH\r\n", *(REPLY[:end] for end in range(len(REPLY)))):
        with pytest.raises(ConnectionError):
            received(sent)
