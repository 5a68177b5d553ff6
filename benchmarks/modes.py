"""Identified modes beside those of pyOMA2's SSI, the time that each takes, and the memory for a month of signal.

Z24 is the folder of that bridge's tests, and FRAME is `tests/files` of the pyOMA project (simonmarwitz/pyOMA).
"""

import argparse
import logging
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import timing, z24
from spanwatch_host.modal.analysis import analyse_modes
from spanwatch_host.modal.identification import identify
from spanwatch_host.modal.matching import mac, match_modes
from spanwatch_host.modal.octaves import BLOCK_ROWS, ORDERS
from spanwatch_host.modal.pooling import pool
from spanwatch_host.recordings import from_array
from spanwatch_host.running.threads import one_thread
from spanwatch_host.simulation import Scene, simulate

Z24_CHANNELS = ("R1V", "R2L", "R2T", "R2V", "R3V")
Z24_TOP_HZ, FRAME_RATE_HZ, FRAME_TOP_HZ = 13.0, 256, 15.0
"""Z24's first five modes, and the frame's eleven, lie under these."""


def peer(samples, rate_hz, block_rows, orders, *, scatter=False):
    """pyOMA2's covariance-driven SSI and its quickest clustering: frequencies, damping and shapes."""
    from pyoma2.algorithms.data.run_params import Clustering
    from pyoma2.algorithms.ssi import SSI
    from pyoma2.setup import SingleSetup

    scales = samples.std(axis=0)
    setup = SingleSetup((samples - samples.mean(axis=0)) / scales, rate_hz)
    method = SSI(
        name="ssi",
        method="cov",
        br=block_rows,
        ordmax=orders[-1],
        step=orders.step,
        calc_unc=scatter,
    )
    # By default it drops the poles whose shapes are complex, and with them Z24's third and fourth modes.
    method.run_params.hc = method.run_params.hc | {"mpc_lim": 0.0, "mpd_lim": 2.0}
    setup.add_algorithms(method)
    setup.run_by_name("ssi")
    method.add_clustering(Clustering(name="clusters", quick="Magalhaes"))
    method.run_clustering("clusters")
    found = method.result.clustering_results["clusters"]
    clusters = (
        np.flatnonzero(found.labels == label)
        for label in np.unique(found.labels[found.labels >= 0])
    )
    clusters = [each for each in clusters if len(each) >= len(orders) / 4]
    hertz, damping = (
        np.array([np.median(values[each]) for each in clusters])
        for values in (found.Fn_fl, found.Xi_fl)
    )
    central = [
        each[mac(found.Phi_fl[each], found.Phi_fl[each]).sum(axis=1).argmax()] for each in clusters
    ]
    return hertz, damping, found.Phi_fl[central] * scales


def agreement(name, signals, rate_hz, top_hz, decimation):
    """The peer gets what its users would give it: a signal decimated to the modes, long lags and high orders."""
    from scipy.signal import decimate

    rows, unmatched = {}, 0
    for samples in signals:
        ours = analyse_modes([from_array(samples, rate_hz=rate_hz, unit="m/s2")]).present
        slow = decimate(samples, decimation, axis=0) if decimation > 1 else samples
        hertz, damping, shapes = peer(slow, rate_hz / decimation, 50, range(2, 51, 2))
        matches = match_modes(ours.frequencies_hz, hertz, most_shift=0, reach=0.03)
        for mode, match in zip(ours.identification.modes, matches, strict=True):
            if mode.frequency_hz < top_hz and match is None:
                unmatched += 1
            elif mode.frequency_hz < top_hz:
                label = next(
                    (
                        each
                        for each in rows
                        if abs(each / mode.frequency_hz - 1) < 0.017 + 0.012 * (rate_hz < 200)
                    ),
                    mode.frequency_hz,
                )
                likeness = mac(mode.shape[None], shapes[[match]]).item()
                rows.setdefault(label, []).append(
                    (
                        mode.frequency_hz / hertz[match] - 1,
                        mode.damping / damping[match] - 1,
                        likeness,
                    )
                )
    print(f"{name}: {len(signals)} recordings; {unmatched} of our modes have no match")
    for label, values in sorted(rows.items()):
        off, damping, likeness = np.abs(values).T
        print(
            f"  {label:6.2f} Hz, matched {len(off):2}: frequency {np.median(off):.2%} (worst {off.max():.2%}), "
            f"damping {np.median(damping):.0%} ({damping.max():.0%}), "
            f"MAC {np.median(likeness):.4f} ({likeness.min():.3f}); "
            f"{np.sum((off <= 0.005) & (damping <= 0.3) & (likeness >= 0.98))} within all targets"
        )


def speed(name, samples, rate_hz):
    """The peer has our lags and orders, but at one sample rate, where we have them in every octave."""
    recordings = [from_array(samples, rate_hz=rate_hz, unit="m/s2")]
    jobs = {
        "modes": (
            lambda: identify(pool(recordings).spectra),
            lambda: peer(samples, rate_hz, BLOCK_ROWS, ORDERS),
        ),
        "with scatter": (
            lambda: analyse_modes(recordings),
            lambda: peer(samples, rate_hz, BLOCK_ROWS, ORDERS, scatter=True),
        ),
    }
    for job, both in jobs.items():
        ours, theirs = (min(timing.of_call(each).cpu_s for _ in range(3)) for each in both)
        print(
            f"{name}, {job}: {ours:.3f} s of CPU, pyOMA2 {theirs:.3f} s: {theirs / ours:.1f} times as fast"
        )


def frame_signal(path):
    """Accelerations. The first three channels are velocities, and the frame's own set-up files drop the sixth."""
    samples = np.load(path)[:, :5].astype(float)
    samples[:, :3] = np.gradient(samples[:, :3], 1 / FRAME_RATE_HZ, axis=0)
    return samples


def month():
    """One simulated hour, given again and again."""
    hour = simulate(Scene(), 60, 0)
    blocks, start_s = list(hour.blocks()), time.process_time()
    found = analyse_modes(
        [replace(hour, blocks=lambda: (each for _ in range(720) for each in blocks))]
    ).present
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(
        f"{found.seconds / 86400:.0f} days, triaxial: {time.process_time() - start_s:.0f} s of CPU, {megabytes:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24")
    parser.add_argument("frame", type=Path)
    parser.add_argument("--only", nargs="+", default=["month", "z24", "frame", "speed"])
    chosen = parser.parse_args()
    logging.disable(logging.INFO)
    if "month" in chosen.only:
        month()
    signals = z24.load(chosen.z24, Z24_CHANNELS)
    evenings = [
        np.concatenate(
            [each - each.mean(axis=0) for key, each in signals.items() if key[0] == state]
        )
        for state in z24.HEALTHY_STATES
    ]
    frames = [
        frame_signal(path) for path in sorted(chosen.frame.glob("measurement_*/measurement_*.npy"))
    ]
    with one_thread():
        if "z24" in chosen.only:
            agreement("Z24, healthy evenings", evenings, z24.RATE_HZ, Z24_TOP_HZ, 1)
        if "frame" in chosen.only:
            agreement("Laboratory frame", frames, FRAME_RATE_HZ, FRAME_TOP_HZ, 6)
        if "speed" in chosen.only:
            speed("Z24, 11 minutes", signals[1, 1], z24.RATE_HZ)
            speed("Z24, an evening", evenings[0], z24.RATE_HZ)
            speed("Laboratory frame, 4 minutes", frames[0], FRAME_RATE_HZ)


if __name__ == "__main__":
    main()
