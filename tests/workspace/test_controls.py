import json

import pytest
from msgspec.structs import replace

from clew.engine.size.limits import Controls
from clew.errors import ClewError

MODEL = "claude-opus-5-5"
VARIABLE, PERCENT = "CLAUDE_CODE_AUTO_COMPACT_WINDOW", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Controls()),
        ({"autocompact": "200000"}, Controls(window=200_000)),
        ({"autocompact": "500k"}, Controls(window=500_000)),
        ({"autocompact": "1M"}, Controls(window=1_000_000)),
        ({"autocompact": "0.5m"}, Controls(window=500_000)),
        ({"autocompact": "100"}, Controls(window=100_000)),
        ({"autocompact": "1000"}, Controls(window=1_000_000)),
        ({"autocompact": "auto"}, Controls()),
        ({VARIABLE: "300000"}, Controls(window=300_000)),
        ({VARIABLE: "500"}, Controls(window=100_000)),
        ({VARIABLE: "5000000"}, Controls(window=1_000_000)),
        ({VARIABLE: "", PERCENT: "", "DISABLE_COMPACT": ""}, Controls()),
        ({PERCENT: "62.5"}, Controls(percent=62.5)),
        ({"DISABLE_AUTO_COMPACT": "1"}, Controls(automatic=False)),
        (
            {"DISABLE_AUTO_COMPACT": "0", "settings": '{"autoCompactEnabled": false}'},
            Controls(automatic=False),
        ),
        (
            {"DISABLE_AUTO_COMPACT": "true", "settings": '{"autoCompactEnabled": true}'},
            Controls(automatic=False),
        ),
        ({"DISABLE_COMPACT": "1"}, Controls(automatic=False, manual=False)),
        ({"settings": '{"env": {"DISABLE_COMPACT": 1}}'}, Controls(automatic=False, manual=False)),
    ],
)
def test_controls_follow_what_was_given(load, given, expected):
    assert replace(load(**given).controls(MODEL), window_source="") == expected


def test_the_variable_beats_the_flag_which_beats_the_settings(load):
    settings = json.dumps({"autoCompactWindow": 300_000})
    assert load(settings=settings).controls(MODEL).window == 300_000
    assert load(settings=settings, autocompact="auto").controls(MODEL).window is None
    assert load(settings=settings, autocompact="400k").controls(MODEL).window == 400_000
    assert load(autocompact="400k", **{VARIABLE: "500000"}).controls(MODEL).window == 500_000


def test_a_models_own_window_beats_its_files_but_not_a_higher_scopes(load, write, home):
    written = {"autoCompactWindow": "300k", "modelSettings": {MODEL: {"autoCompactWindow": 600_000}}}
    write(home / ".claude/settings.json", written)
    windows = [load().controls(model).window for model in (MODEL, f"{MODEL}[1m]", "another")]
    assert windows == [600_000, 600_000, 300_000]
    assert load(settings='{"autoCompactWindow": 150000}').controls(MODEL).window == 150_000


@pytest.mark.parametrize(
    ("given", "named"),
    [
        *(
            ({"autocompact": bad}, "--autocompact")
            for bad in ("", "lots", "99", "50k", "2M", "5000", "-200k")
        ),
        *(({VARIABLE: bad}, VARIABLE) for bad in ("500k", "auto", "-1")),
        *(({PERCENT: bad}, PERCENT) for bad in ("0", "0.5", "101", "half", "nan")),
        ({"DISABLE_COMPACT": "please"}, "DISABLE_COMPACT"),
        ({"settings": '{"autoCompactWindow": 5}'}, "autoCompactWindow"),
        ({"settings": '{"modelSettings": {"m": {"autoCompactWindow": "big"}}}'}, "modelSettings.m."),
    ],
)
def test_a_bad_value_is_named_at_the_start(load, given, named):
    with pytest.raises(ClewError, match=named):
        load(**given)
