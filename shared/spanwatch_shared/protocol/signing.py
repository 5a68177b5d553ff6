"""Ed25519 signatures on flash orders. Keys are PEM."""

import base64
from dataclasses import replace

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder, to_json


def new_key_pair() -> tuple[bytes, bytes]:
    """A private key and its public key."""
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo),
    )


def sign(order: FlashOrder, private_pem: bytes) -> FlashOrder:
    try:
        key = serialization.load_pem_private_key(private_pem, None)
    except (ValueError, TypeError) as error:
        raise InputError(
            "The signing key is not a PEM private key. Restore it from a backup."
        ) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError("The signing key is not an Ed25519 key.")
    return replace(order, signature=base64.b64encode(key.sign(_signed_bytes(order))).decode())


def read_public_key(public_pem: bytes) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(public_pem)
    except ValueError as error:
        raise InputError(
            "The site key is not a PEM public key. Copy signing.pub from the site again."
        ) from error
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(
            "The site key is not an Ed25519 key. Copy signing.pub from the site again."
        )
    return key


def verify(order: FlashOrder, public_pem: bytes) -> None:
    if not order.signature:
        raise InputError("The flash is not signed.")
    try:
        read_public_key(public_pem).verify(base64.b64decode(order.signature), _signed_bytes(order))
    except (InvalidSignature, ValueError) as error:
        raise InputError(
            "The signature is wrong: the flash was altered, or signed with another site's key."
        ) from error


def _signed_bytes(order: FlashOrder) -> bytes:
    return to_json(
        [
            "spanwatch flash 1",
            order.site,
            order.node,
            order.counter,
            order.sha256,
            order.size,
            order.force,
        ]
    )
