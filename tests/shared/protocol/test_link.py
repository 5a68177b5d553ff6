import socket
import ssl

import pytest

from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import Broker, Link, broker_at
from tests.services import wait_for


@pytest.mark.parametrize("url", ["hub.example", "mqtts://hub.example", "192.0.2.1:8883"])
def test_off_loopback_the_default_is_verified_tls(url):
    broker = broker_at(url)
    assert (broker.port, broker.tls.verify_mode, broker.tls.check_hostname) == (
        8883,
        ssl.CERT_REQUIRED,
        True,
    )


def test_plain_mqtt_needs_loopback_or_consent():
    assert broker_at("mqtt://[::1]:5").url == "mqtt://[::1]:5"
    assert broker_at("mqtt://hub.example", allow_plaintext=True).tls is None
    with pytest.raises(InputError, match="unencrypted"):
        broker_at("mqtt://hub.example")


@pytest.mark.parametrize(
    "url", ["", "http://localhost", "mqtt://localhost:port", "mqtts://a..b", "mqtts://a:secret@b"]
)
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(InputError) as refusal:
        broker_at(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("codes, connected", [(b"\x80\x80", False), (b"\x00\x80", True)])
def test_a_refused_subscription_is_told(codes, connected):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        link = Link(Broker(*server.getsockname()), "it", ["a", "b"], print, lambda: None)
        link.start()
        with server.accept()[0] as peer:
            peer.recv(1000)
            peer.sendall(b"\x20\x02\x00\x00")  # CONNACK
            packet_id = peer.recv(1000)[2:4]
            peer.sendall(b"\x90\x04" + packet_id + codes)  # SUBACK
            wait_for(lambda: link.problem)
            assert "b. Fix its access list" in link.problem and link.connected == connected
            link.stop()
