"""The vectors are from an exchange with FreeRADIUS 3.2.1."""

import hashlib
import random

import pytest

from risiti.features.access.radius.packets import Attribute, Reply, Request, attribute, rate_limit, reply_to, signed

SECRET = b"test-secret"
COA = bytes.fromhex(
    "2b02003bd789e0618392a3ac2eb5d5ca60092e715012078a0d217e4f2ef19e5e7a37d0e0a7510107616c696365"
    "1a0e00003a8c0808354d2f31304d"
)
COA_ACK = bytes.fromhex("2c020014a373ea0f3038d198c237863497e102be")
DISCONNECT = bytes.fromhex(
    "2803002f9b99d90af7462d7853a1fff6636df8dc50125f328d733bbc8a96d911e686fd90d76901096f66666c696e65"
)
DISCONNECT_NAK = bytes.fromhex("2a03001af7bec6719bb73d9ee103e2a59dee457a6506000001f7")


def test_requests_match_the_vectors():
    assert signed(Request.COA, 2, [attribute(Attribute.USER_NAME, "alice"), rate_limit("5M/10M")], SECRET) == COA
    assert signed(Request.DISCONNECT, 3, [attribute(Attribute.USER_NAME, "offline")], SECRET) == DISCONNECT


def test_replies_are_read_and_padding_is_ignored():
    assert reply_to(COA, COA_ACK + b"\0\0", SECRET) == Reply(True, None)
    assert reply_to(DISCONNECT, DISCONNECT_NAK, SECRET) == Reply(False, 503)


def test_a_reply_that_is_altered_cut_short_or_for_another_request_is_dropped():
    for at in range(len(DISCONNECT_NAK)):
        altered = bytearray(DISCONNECT_NAK)
        altered[at] ^= 1
        assert reply_to(DISCONNECT, bytes(altered), SECRET) is None
        assert reply_to(DISCONNECT, DISCONNECT_NAK[:at], SECRET) is None
    assert reply_to(DISCONNECT, COA_ACK, SECRET) is None
    assert reply_to(COA, COA_ACK, b"another") is None


def _ack(attributes):
    head = b"\x2c\x02" + (20 + len(attributes)).to_bytes(2)
    return head + hashlib.md5(head + COA[4:20] + attributes + SECRET).digest() + attributes


@pytest.mark.parametrize("attributes", [b"\x50\x12" + bytes(16), b"\x12\x00", b"\x12\x01", b"\x12\x09abc", b"\x12"])
def test_a_wrong_message_authenticator_or_a_broken_attribute_drops_the_reply(attributes):
    assert reply_to(COA, _ack(b"\x12\x05abc"), SECRET) == Reply(True, None)
    assert reply_to(COA, _ack(attributes), SECRET) is None


def test_no_signed_noise_crashes_the_reader_or_turns_an_ack_into_a_nak():
    noise = random.Random(1)
    replies = [reply_to(COA, _ack(bytes(noise.choices([0, 2, 3, 80, 101], k=6))), SECRET) for _ in range(2000)]
    assert {reply and reply.acknowledged for reply in replies} == {None, True}
