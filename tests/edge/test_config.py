import argparse

import pytest

from spanwatch_edge.config import add_flags, load_config
from spanwatch_shared.errors import InputError


def load(folder, text, *words):
    (folder / "node.toml").write_text(text)
    parser = argparse.ArgumentParser()
    add_flags(parser)
    return load_config(parser.parse_args(["--config", str(folder / "node.toml"), *words]))


def test_flags_override_keys_and_paths_follow_the_file(tmp_path):
    text = '\ufeffid = "a"\r\nstate = "s"\nserial = "/dev/x"\nrate = 100\nchannels = "x, y"\noutbox-mb = 5'
    config = load(tmp_path, text, "--id", "b", "--stdin")
    assert (config.id, config.state, config.serial, config.stdin) == (
        "b",
        tmp_path / "s",
        None,
        True,
    )
    assert (config.rate, config.channels, config.outbox_mb) == (100, ["x", "y"], 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stdin = true\nbrocker = 1", "Did you mean `broker`"),
        ('stdin = true\nrate = "fast"', "`rate` cannot be 'fast'"),
        ("stdin = true\nchannels = [1]", "`channels` cannot be"),
        ("stdin = true\nrate = nan", "between 1 and"),
        ('stdin = true\nserial = "x"', "serial and stdin"),
        ("", "it has none"),
        ("rate =", "not TOML"),
        pytest.param("rate = " + "[" * 50_000, "not TOML", id="deep"),
        pytest.param("#" * 100_001, "larger than", id="large"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, f'id = "a"\n{text}')


def test_a_password_that_others_can_read_is_refused(tmp_path):
    (tmp_path / "pw").write_text("secret\n")
    (tmp_path / "pw").chmod(0o644)
    config = load(tmp_path, 'id = "a"\nstdin = true\npassword_file = "pw"')
    with pytest.raises(InputError, match="chmod 600"):
        config.open_broker()
    (tmp_path / "pw").chmod(0o600)
    assert config.open_broker().password == "secret" and "secret" not in repr(config.open_broker())
