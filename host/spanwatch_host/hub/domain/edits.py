"""Keeps one person's change from undoing another's that they have not seen."""

from collections.abc import Mapping

from spanwatch_shared.errors import InputError


class ChangedMeanwhileError(InputError):
    pass


def require_unchanged(was: Mapping[str, str], present: Mapping[str, str], owner: str) -> None:
    """Refuse an edit if a field is no longer what it `was` on the person's page. `owner` is whose fields they are."""
    changes = [
        _in_words(name, value, owner)
        for name, value in present.items()
        if was.get(name, value) != value
    ]
    if changes:
        raise ChangedMeanwhileError(
            f"Nothing was saved: somebody has changed {' and '.join(changes)} meanwhile. "
            "What you entered is kept. Send it again to replace theirs."
        )


def _in_words(name: str, value: str, owner: str) -> str:
    field = f"{owner}'s {name.replace('_', ' ')}"
    return field if name == "password" else f"{field} to “{value}”"
