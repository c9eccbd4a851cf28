from tests.support.plants import plantwatch


def test_the_demo_follows_a_drift_and_alarms_only_on_the_fault(monkeypatch):
    monkeypatch.setenv("PLANTWATCH_BROKER__PORT", "1")  # a user's own setting must not reach it
    before, after = plantwatch("demo").stdout.split("FAULT")
    assert "http://127.0.0.1:" in before
    assert "MODEL PROMOTED" in before
    assert "RAISED" not in before
    assert after.index("PROCESS RAISED") < after.index("PROCESS CLEARED")
