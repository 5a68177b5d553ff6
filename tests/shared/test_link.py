import ssl

import pytest

from spanwatch_shared.errors import InputError
from spanwatch_shared.link import broker_at


@pytest.mark.parametrize("url", ["hub.example", "mqtts://hub.example", "192.0.2.1:8883"])
def test_off_loopback_the_default_is_verified_tls(url):
    broker = broker_at(url)
    assert (broker.port, broker.tls.verify_mode, broker.tls.check_hostname) == (8883, ssl.CERT_REQUIRED, True)


def test_plain_mqtt_needs_loopback_or_consent():
    assert broker_at("mqtt://[::1]:5").url == "mqtt://[::1]:5"
    assert broker_at("mqtt://hub.example", allow_plaintext=True).tls is None
    with pytest.raises(InputError, match="unencrypted"):
        broker_at("mqtt://hub.example")


@pytest.mark.parametrize("url", ["", "http://localhost", "mqtt://localhost:port", "mqtts://a..b", "mqtts://a:secret@b"])
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(InputError) as refusal:
        broker_at(url)
    assert "secret" not in str(refusal.value)
