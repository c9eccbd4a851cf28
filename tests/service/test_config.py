import os
from pathlib import Path

import pytest

from plantwatch_agent.config import load_config
from plantwatch_agent.errors import UserError
from plantwatch_agent.service.routing import Route, Router

ASSET = '[[asset]]\nname = "reactor"\nmodel = "reactor.onnx"\ntopic = "plant/reactor"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "config.toml").write_text(text, encoding=encoding)
    return load_config(tmp_path / "config.toml")


def test_paths_are_beside_the_config_and_a_byte_order_mark_is_fine(tmp_path):
    config = load(tmp_path, ASSET, "utf-8-sig")
    assert config.state_dir == tmp_path / "state"
    assert config.asset[0].model == tmp_path / "reactor.onnx"
    assert config.broker.address == ("127.0.0.1", 1883)


def test_a_config_loads_where_the_credentials_are_closed_as_in_a_reload(tmp_path, monkeypatch):
    load(tmp_path, f'[broker]\nusername = "me"\npassword_file = "secret"\n{ASSET}')
    (tmp_path / "config.toml").chmod(0o644)
    (tmp_path / "credentials").mkdir(mode=0)
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", "credentials")
    user = os.geteuid()
    os.seteuid(user or 12345)  # no folder is closed to root
    try:
        config = load_config(Path("config.toml"))
    finally:
        os.seteuid(user)
        (tmp_path / "credentials").chmod(0o700)
    assert config.broker.password_file == tmp_path / "secret"


def test_the_environment_overrides_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTWATCH_STATE_DIR", "elsewhere")
    monkeypatch.setenv("PLANTWATCH_BROKER__PORT", "8883")
    monkeypatch.setenv("PLANTWATCH_BROKER__PASSWORD", "007")
    monkeypatch.setenv("PLANTWATCH_ASSET__TIME_FIELD", "at")
    monkeypatch.setenv("PLANTWATCH_ASSET__1__ALARMS__ON_DELAY", "30")
    second = ASSET.replace('"reactor"', '"pump"')
    config = load(tmp_path, f'[broker]\nport = 1\nusername = "me"\n{ASSET}{second}')
    assert config.state_dir == tmp_path / "elsewhere"
    assert (config.broker.port, config.broker.uses_tls) == (8883, True)
    assert config.broker.password.get_secret_value() == "007"
    assert [(a.time_field, a.alarms.on_delay) for a in config.asset] == [("at", None), ("at", 30)]


def test_the_environment_sets_lists_numeric_names_and_keys_in_any_case(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTWATCH_ASSET__ONLY", '["Flow", "Level"]')
    monkeypatch.setenv("PLANTWATCH_ASSET__0__NAME", "101")
    monkeypatch.setenv("PLANTWATCH_ASSET__0__STALE_AFTER__FLOW", "9")
    (asset,) = load(tmp_path, ASSET + "stale_after = { Flow = 5 }").asset
    assert (asset.only, asset.name, asset.stale_after) == (("Flow", "Level"), "101", {"Flow": 9})


@pytest.mark.parametrize("name", ["PLANTWATCH_BROKER__HOTS", "PLANTWATCH_BROKRE__HOST"])
def test_an_unknown_variable_is_an_error(tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "x")
    with pytest.raises(UserError, match=r"(?i)hots|brokre"):
        load(tmp_path, ASSET)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"at least one \[\[asset\]\]"),
        (ASSET.replace("[[asset]]", "[asset]"), "double brackets"),
        (ASSET + "topik = 1", r"asset\[0\].topik is not a known key"),
        (ASSET + "[broker]\nport = 99999", "broker.port = 99999: .* 65535"),
        (ASSET + '[broker]\npasword = "hunter2"', "broker.pasword is not a known key$"),
        (ASSET + '[broker]\npassword = "hunter2"', "needs a username$"),
        (ASSET + '[broker]\nhost = "mqtt://me:hunter2@plant"', "name or address alone"),
        (ASSET + "[broker]\npassword = hunter2", "line 6"),
        ('broker = "mqtt://me:hunter2@plant"\n' + ASSET, "broker: "),
        (ASSET + 'stale_after = "soon"', r"asset\[0\].stale_after = 'soon'"),
        (ASSET + ASSET, "two assets are named 'reactor'"),
        (ASSET.replace('"reactor"', '"a/#"'), "cannot hold"),
        (ASSET.replace('"reactor"', '"../up"'), "cannot hold"),
        ('[[asset]]\nname = "a"', "needs a topic"),
    ],
)
def test_a_wrong_config_names_the_key_and_never_a_secret(tmp_path, text, message):
    with pytest.raises(UserError, match=message) as caught:
        load(tmp_path, text)
    assert "hunter2" not in str(caught.value)


def test_a_filter_that_another_covers_is_not_subscribed_but_still_routed():
    names = {"a/b": 1, "a/+": 0, "a/#": 0, "b/+/x": 0, "b/c/#": 0, "+/+/scores": 0}
    router = Router(Route(name, qos, name, name) for name, qos in names.items())
    assert router.subscriptions() == {"a/#": 1, "b/+/x": 0, "b/c/#": 0, "+/+/scores": 0}
    assert {route.asset for route in router["a/b"]} == {"a/b", "a/+", "a/#"}
    assert router["plantwatch/a/scores"] == ()
