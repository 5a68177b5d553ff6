"""Which scale files are rated on: the user's, then the one that they state, then a guess from their ratings."""

from collections.abc import Sequence

import numpy as np

from spanwatch_host.forecast.inventory.reading.cleaning import Cleaning
from spanwatch_host.forecast.inventory.scale import HOW_TO_WRITE, Scale
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

_ENOUGH_TO_TELL = 30
"""So many ratings on a usual scale reach its upper part."""
_FAR_WIDER = 5
"""Ratings that fill a scale are hardly on one of so many times its span."""


def common_scale(
    files: Sequence[Cleaning], *, given: Scale | None, remembered: Scale | None, usual: Scale | None
) -> Scale:
    """Choose one scale for all the files, or ask for it. The arguments are those of `read_inspections`."""
    for file in files:
        _refuse_unrated(file)
    if given:
        _refuse_mixture(files, given)
        return given
    known = remembered or usual
    scales: dict[Scale, str] = {known: "the scale in use"} if known else {}
    for file in files:
        if own := _own_scale(file, known):
            scales.setdefault(own, file.name)
    if len(scales) > 1:
        listed = " and ".join(f"{name} is {scale}" for scale, name in scales.items())
        raise InputError(
            f"the rating scales differ: {listed}. "
            "Fit a model for each scale, or give the one that all share with `scale` WORST:BEST."
        )
    scale = next(iter(scales), None)
    for file in [] if remembered else files:
        _refuse_untold(file, scale)
    assert scale
    return scale


def scale_notes(file: Cleaning, scale: Scale) -> list[str]:
    """Say so if the file was read on another scale than it suggests."""
    own = _own_scale(file, scale)
    if own in (None, scale):
        return []
    return [f"read on the scale {scale} as asked, though the file suggests {own}"]


def _own_scale(file: Cleaning, known: Scale | None) -> Scale | None:
    """Give the scale that the file states, or that its ratings fill unless they may as well be on `known`."""
    if file.stated_scale:
        return file.stated_scale
    guess = file.guessed_scale
    return guess if guess and (not known or guess.span * _FAR_WIDER < known.span) else None


def _ratings(file: Cleaning) -> Floats:
    ratings = file.ratings
    return ratings[np.isfinite(ratings)]


def _refuse_unrated(file: Cleaning) -> None:
    if np.isnan(file.ratings).all():
        reasons = "".join(f"; {count:,} {reason}" for reason, count in file.dropped.items())
        expected = f"on the scale {file.expected_scale}" if file.expected_scale else "a number"
        raise InputError(
            f"{file.name} holds no rating that is {expected}{reasons}. "
            f"For letters or words, give their order with `scale` WORST:BEST. {HOW_TO_WRITE} "
            "If the ratings are in another column, name it with `columns` overall=HEADING."
        )


def _refuse_mixture(files: Sequence[Cleaning], given: Scale) -> None:
    """Refuse files that cannot share any scale, since some fill the given one and others only a tenth of it."""
    telling = [
        file for file in files if file.stated_scale or len(_ratings(file)) >= _ENOUGH_TO_TELL
    ]
    owns = {file.name: _own_scale(file, given) or given for file in telling}
    narrow = [name for name, own in owns.items() if own.span * _FAR_WIDER < given.span]
    if 0 < len(narrow) < len(owns):
        raise InputError(
            f"the rating scales differ: {narrow[0]} is {owns[narrow[0]]}, unlike the others on {given}. "
            "Fit a model for each scale. If it is on theirs, put its rows in one of their files."
        )


def _refuse_untold(file: Cleaning, scale: Scale | None) -> None:
    """Ask for the scale of ratings that state none and fill none. A short one may run the other way."""
    if file.stated_scale or file.guessed_scale:
        return
    ratings = _ratings(file)
    doubtful = ratings.max() <= 5 or len(ratings) >= _ENOUGH_TO_TELL
    fits_inside = scale and doubtful and max(scale.best, scale.worst) > 7
    if scale is None or scale.span > 20 or scale.grades or fits_inside:
        raise InputError(
            f"{file.name} has ratings from {ratings.min():g} to {ratings.max():g}, which tell neither the scale nor "
            f"its best end. Give it with `scale` WORST:BEST, such as 0:9, 1:7 or 5:1."
            + (f" Only ratings on {scale} can join the others." if scale else "")
        )
