import contextlib
import io
import json
import sys
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch_shared.bundle import MAX_BUNDLE_BYTES, decode_bundle, load_bundle, save_bundle
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.errors import InputError
from tests.models import reports_of, signal, small_bundle


def rewritten(change=lambda manifest: None, **extra):
    buffer = io.BytesIO()
    with (
        ZipFile(io.BytesIO(small_bundle().encoded)) as old,
        ZipFile(buffer, "w", ZIP_DEFLATED) as new,
    ):
        manifest = json.loads(old.read("manifest.json"))
        change(manifest)
        files = {name: old.read(name) for name in old.namelist()}
        for name, content in {**files, "manifest.json": json.dumps(manifest), **extra}.items():
            new.writestr(name, content)
    return buffer.getvalue()


def test_a_saved_bundle_comes_back_with_its_id_and_its_scores(tmp_path):
    save_bundle(replace(small_bundle()), tmp_path / "m.swm")
    loaded = load_bundle(tmp_path / "m.swm")
    assert loaded.model_id == small_bundle().model_id != replace(loaded, node="pier2").model_id
    assert reports_of(loaded, signal(6)) == reports_of(small_bundle(), signal(6))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: b"", "not a whole"),
        (lambda: small_bundle().encoded[:-200], "not a whole"),
        (lambda: bytes(MAX_BUNDLE_BYTES + 1), "larger than the limit"),
        (lambda: rewritten(bomb=bytes(MAX_BUNDLE_BYTES)), "larger than the limit"),
        (lambda: rewritten(lambda manifest: manifest.update(version=4)), "format version 4"),
        (lambda: rewritten(**{"manifest.json": "[" * 100_000}), "not a whole"),
        (lambda: rewritten(lambda manifest: manifest["model"]["channels"].pop()), "damaged"),
        (
            lambda: rewritten(
                lambda manifest: manifest["model"]["errors"].update(watch_limit=float("nan"))
            ),
            "NaN",
        ),
        (
            lambda: rewritten(lambda manifest: manifest["model"]["spectrum"].update(high_hz=1e12)),
            "damaged",
        ),
    ],
)
def test_a_bad_bundle_is_refused_with_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        decode_bundle(make(), "m.swm")


@given(st.data())
def test_a_flipped_byte_is_refused_or_harmless(data):
    content = bytearray(small_bundle().encoded)
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(InputError):
        assert replace(decode_bundle(bytes(content), "m.swm")).model_id == small_bundle().model_id


@settings(max_examples=200)
@given(st.data())
def test_any_value_in_the_manifest_is_refused_or_runs(data):
    def change(manifest):
        branch = manifest
        while True:
            key = data.draw(
                st.sampled_from(list(branch) if isinstance(branch, dict) else range(len(branch)))
            )
            if not (
                isinstance(branch[key], dict | list)
                and branch[key]
                and data.draw(st.integers(0, 5))
            ):
                break
            branch = branch[key]
        branch[key] = data.draw(
            st.sampled_from([None, 0, -1, 1e300, 1e-300, 10**400, "x", [], {}, [1], True])
        )

    try:
        bundle = decode_bundle(rewritten(change), "m.swm")
    except InputError:
        return
    assert len(reports_of(bundle, signal(5))) == 5


@pytest.mark.parametrize("value", [0, 10**400], ids=["zero", "huge"])
def test_an_alarm_limit_that_cannot_be_divided_by_is_refused(value):
    with pytest.raises(InputError):
        decode_bundle(
            rewritten(lambda manifest: manifest["model"]["errors"].update(alarm_limit=value)),
            "m.swm",
        )


def test_an_engine_that_is_missing_broken_or_wrong_is_passed_over(monkeypatch):
    assert open_engine(replace(small_bundle(), tflite=b"junk")).name == "onnxruntime"
    assert (
        open_engine(replace(small_bundle(), tflite=b"junk", onnx=small_bundle(1).onnx)).name
        == "numpy"
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r'not installed. Use pip install "\.\[onnx\]"'):
        open_engine(small_bundle(), "onnxruntime")


def test_columns_are_found_by_name_or_else_in_order():
    bundle = small_bundle()
    assert bundle.columns_for(["X", "t", "y", "z"], 4, 100, "f") == [3, 2, 0]
    assert bundle.columns_for(None, 3, 125, "f") == [0, 1, 2]
    for channels, count, rate_hz, message in (
        (["a"], 1, 100, "channels a, not z, y, x"),
        (None, 2, 100, "2 unnamed"),
        (None, 3, 20, "20 Hz"),
    ):
        with pytest.raises(InputError, match=message):
            bundle.columns_for(channels, count, rate_hz, "f")
