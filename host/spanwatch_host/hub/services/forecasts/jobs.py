"""What the hub asks of its forecast process, and the files that the two share."""

import hashlib
from datetime import date
from pathlib import Path

import msgspec

_ANSWER_FORMAT = 3


class Import(msgspec.Struct, tag=True):
    """Read the files as one import, check that it joins the `earlier` ones, and keep it unless it is a preview."""

    id: str
    files: list[str]
    columns: dict[str, str]
    scale: str | None
    earlier: list[str]
    preview: bool
    match: bool | None = None
    replaced: list[str] = []
    """The imports that it is to remove."""


class Effect(msgspec.Struct):
    """One thing that an import does or doubts, and all the structures or inspections that it concerns."""

    what: str
    names: list[str]


class Fit(msgspec.Struct, tag=True):
    imports: list[str]
    seed: int = 0


class ForecastOverview(msgspec.Struct, tag=True, frozen=True):
    """The ranked list and the outlook. What is None takes its default."""

    until: int | None = None
    scenario: str = "as_before"
    threshold: float | None = None


class Planning(msgspec.Struct, tag=True, frozen=True):
    """The works of a plan and its outlook."""

    budget: float
    until: int | None = None
    threshold: float | None = None
    repair_to: float | None = None
    objective: str = "area"
    cost_poor: float | None = None
    cost_fair: float | None = None
    start: int | None = None


Asked = ForecastOverview | Planning
Request = Import | Fit | Asked


class Work(msgspec.Struct):
    folder: str
    request: Request


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inspections = folder / "inspections.parquet"
        """All the imports joined, as they were when the model was fitted."""
        self.model = folder / "model.swf"
        self.answers = folder / "answers"
        self.due_fit = folder / "due-fit.json"
        """Where releases up to 0.3.0 noted a fit that had not ended."""

    def imported(self, import_id: str) -> Path:
        return self.folder / "imports" / f"{import_id}.parquet"

    def edition(self) -> str:
        """Changes whenever the inspections or the model do."""
        found = [path.stat() for path in (self.inspections, self.model) if path.exists()]
        return digest([(each.st_mtime_ns, each.st_size) for each in found])

    def answer(self, question: Asked) -> tuple[Path, Path]:
        """Where its list of structures and its outlook are kept. The list is written last."""
        stem = digest([_ANSWER_FORMAT, date.today().year, self.edition(), question])
        return self.answers / f"{stem}-ranking.parquet", self.answers / f"{stem}-outlook.parquet"


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
