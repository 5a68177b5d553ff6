import numpy as np
import pytest
from scipy.signal import iirpeak, lfilter, spectrogram, welch

from spanwatch_shared.blocks import Block
from spanwatch_shared.signal.extraction import Extractor
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.minutes import MinuteCutter
from spanwatch_shared.signal.quality import Fault, find_faults
from tests.models import signal


def test_rows_are_scipys_spectra_and_coherence_over_three_frames():
    features, samples = SpectrumFeatures(5.12, 2.0, 15.0, 2), signal(2)[:, :2]
    extractor = Extractor(features)
    minutes = [extractor.extract(raw) for raw in MinuteCutter().cut(Block(samples, 100.0))]

    hertz, _, spectra = spectrogram(samples.T, 100, "hann", 512, 256, 1024, mode="complex")
    spectra = spectra[:, np.isin(hertz, features.grid_hz)].transpose(2, 0, 1) * np.sqrt(2)
    levels = np.log(np.abs(spectra[..., features.band]) ** 2).mean(axis=-1)
    spectra /= np.exp(levels / 2)[..., None]
    threes = np.stack([spectra[:-2], spectra[1:-1], spectra[2:]])
    power = np.mean(np.abs(threes) ** 2, axis=0)
    coherence = np.mean(threes[:, :, 0] * threes[:, :, 1].conj(), axis=0).real / np.sqrt(
        power.prod(axis=1)
    )

    rows = np.concatenate([minute.rows for minute in minutes])
    np.testing.assert_allclose(
        rows, np.concatenate([np.log(power), coherence[:, None]], axis=1), atol=2e-3
    )
    np.testing.assert_allclose(
        np.concatenate([minute.levels for minute in minutes]), levels, atol=1e-3
    )


def test_channel_pairs_grow_no_faster_than_the_channels():
    assert [len(SpectrumFeatures(5, 2, 15, count).pairs) for count in (1, 3, 4, 16)] == [
        0,
        3,
        6,
        15,
    ]


def test_each_kind_of_fault_is_told_apart_and_a_coarse_converter_is_none():
    frames = np.random.default_rng(0).standard_normal((6, 512))
    frames[1, 200] = 40
    frames[2] = np.clip(frames[2], -1.5, 1.5)
    frames[3, 100:400] = 0.3
    frames[4, 7] = np.nan
    frames[5] = np.round(frames[5] / 2)
    assert list(find_faults(frames)) == [
        Fault.NONE,
        Fault.SPIKING,
        Fault.CLIPPED,
        Fault.FLAT,
        Fault.MISSING,
        Fault.NONE,
    ]


@pytest.mark.parametrize("frame_s", [1.28, 10.24])
def test_another_band_has_scipys_density_at_its_own_resolution(frame_s):
    samples = lfilter(*iirpeak(9, 15, 100), np.random.default_rng(0).standard_normal(120_000))
    band = SpectrumFeatures(frame_s, 5.0, 15.0, 1)
    extractor = Extractor(SpectrumFeatures(5.12, 2.0, 5.0, 1), bands=[band])
    minutes = [
        extractor.extract(raw).bands[band]
        for raw in MinuteCutter().cut(Block(samples[:, None], 100.0))
    ]

    length = round(100 * frame_s)
    hertz, density = welch(samples, 100, "hann", length, nfft=2 * length)
    measured = np.concatenate([np.exp(each.rows[:, 0] + each.row_levels) for each in minutes]).mean(
        axis=0
    )
    np.testing.assert_allclose(measured, np.interp(band.grid_hz, hertz, density), rtol=0.1)
