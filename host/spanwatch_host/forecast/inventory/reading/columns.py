"""Which column of a file holds which field."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from spanwatch_host.forecast.inventory.fields import COMPONENTS
from spanwatch_host.forecast.inventory.reading import snbi
from spanwatch_host.forecast.inventory.scale import INDEX, NBI, Scale
from spanwatch_shared.errors import InputError

NBI_FORMAT = "National Bridge Inventory"
SNBI_FORMAT = "National Bridge Inventory, SNBI"
INFOBRIDGE = "InfoBridge export"
ONTARIO = "Ontario's bridge conditions"
YEAR_COLUMNS = "a column per year"
ROWS = "a row per inspection"
FEDERAL = (NBI_FORMAT, SNBI_FORMAT, INFOBRIDGE)

# Headings as `plain` spells them, the likeliest first.
_HEADINGS = {
    "id": "nbistructurenumber structurenumber structureid bridgeid id bridgenumber bridgeno structureno assetid "
    "sitenumber siteid bridge structure",
    "jurisdiction": "jurisdiction statecode statename state",
    "name": "name structurename bridgename facilitycarried facilitycarriedbystructure structure",
    "crosses": "crosses featuresdesc featuresintersected featureintersected featurecrossed crossing",
    "place": "place location highwayname hwyname town city",
    "county": "county countyname countycode",
    "latitude": "latitude lat",
    "longitude": "longitude long lon lng",
    "former_id": "formerid previousid previousbridgenumber",
    "year": "dateofinspect inspectiondate dateofinspection dateinspected inspectedon inspectionyear yearofinspection "
    "yearinspected inspected year date lastinspectiondate lastinspection",
    "overall": "overall overallrating overallcondition bci bridgeconditionindex conditionindex conditionrating rating "
    "currentbci condition score",
    "deck": "deck deckcond deckcondition deckrating deckconditionrating",
    "superstructure": "superstructure superstructurecond superstructurecondition superstructurerating "
    "superstructureconditionrating",
    "substructure": "substructure substructurecond substructurecondition substructurerating "
    "substructureconditionrating",
    "culvert": "culvert culvertcond culvertcondition culvertrating culvertconditionrating culvertsconditionrating",
    "component": "component",
    "built": "built yearbuilt builtyear constructionyear yearofconstruction yearconstructed",
    "age": "age bridgeage servicelife",
    "repaired": "repaired yearreconstructed lastmajorrehab lastrehab rehabyear yearrepaired",
    "minor_repair": "minorrepair lastminorrehab",
    "maintained": "maintained maintenanceperformed maintenancecondition maintenance",
    "length_m": "length lengthm structurelenmt structurelength bridgelength decklength deckculvertslength",
    "width_m": "width widthm deckwidthmt deckwidth deckwidthouttoout bridgewidth widthtotal",
    "approach_width_m": "approachwidth approachwidthm apprwidthmt approachroadwaywidth",
    "area_m2": "aream2 deckarea deckaream2 deckareasqm deckareasqft deckareasq deckareaft2",
    "span_m": "span spanm maxspan maxspanlenmt lengthofmaximumspan spanlength spandetails",
    "spans": "spans mainunitspans numberofspans numberofspansinmainunit numberofspancells ofspans",
    "lanes": "lanes trafficlaneson numberoflanes lanesonstructure lanesonthestructure",
    "traffic": "traffic adt aadt averagedailytraffic",
    "category": "category",
    "region": "region highwaydistrict highwayagencydistrict district",
    "material": "material structurekind mainspanmaterial",
    "design": "design structuretype mainspandesign subcategory bridgetype type",
    "form": "form structuralform",
    "record_type": "recordtype",
}
_SHORT_FORMS = {
    "superstructure": "super sup supr superstr superstruct supstr",
    "substructure": "sub substr substruct",
    "culvert": "culv cul culverts",
    "deck": "dk",
    "condition": "cond cnd",
    "rating": "rtg",
    "inspection": "insp inspect",
    "year": "yr",
    "date": "dt",
    "structure": "str struct struc",
    "bridge": "br brg",
    "number": "no num nbr nr",
    "length": "len",
    "built": "blt",
    "feature": "feat",
}
_IN_FULL = {short: word for word, shorts in _SHORT_FORMS.items() for short in shorts.split()}
FIELDS = tuple(_HEADINGS)
NO_COLUMN = "-"
"""In a mapping: leave the field empty."""
_LONGEST_HEADING = 500
"""Only so many characters are searched for words: the time for that grows with their square."""
_ITEM_8 = re.compile(r"\s*structure.?number.?008\s*", re.IGNORECASE)
_INFOBRIDGE_ITEM_8 = re.compile(r"8\W+structure\W+number")
_NUMBERED_ITEM = re.compile(r"[a-z]\D?\d{3}[a-z]?\s*$|^\s*\d{1,3}[a-z]?\W+[a-z]", re.IGNORECASE)
"""As in `YEAR_BUILT_027` and `27 - Year Built`."""
_KEY_SNBI_ITEMS = frozenset(["BID01", "BC01", "BC02", "BC03", "BC04", "BIE02"])
_RATING_ITEM = re.compile(r"(?<!\d)0?(58|59|60|62)(?!\d)|cond$", re.IGNORECASE)
_YEAR_HEADING = re.compile(r"(?:(?:bci|rating)[ _]?)?((?:19|20)\d\d)(?:\.0)?")
_FEET = re.compile(r"(?<![a-z])(ft|feet)(?![a-z])")
METRES_PER_FOOT = 0.3048
_METRES_IN = {
    "mm|millimetre|millimeter": 0.001,
    "cm|centimetre|centimeter": 0.01,
    "km|kilometre|kilometer": 1000.0,
    "in|inch|inches": 0.0254,
    "yd|yard": 0.9144,
    "mi|mile": 1609.344,
}
_SQUARE_FEET = re.compile(r"(?:(?<![a-z])|sq|square|area)(ft|feet|foot|sf)(?![a-z])")
_SQUARE_METRES = re.compile(r"m\^?2|m²|sq\W*_?m|metre|meter")


@dataclass(frozen=True)
class FieldColumns:
    format: str
    places: dict[str, int]
    """Field → column, from 0."""
    years: dict[int, int]
    """Year → column, where each year has its own."""
    header: tuple[str, ...]
    named: tuple[str, ...] = ()
    """The fields whose columns the user chose."""
    fixed_year: int | None = None
    """The year of every inspection, where the user gave one in place of a heading."""
    left_out: tuple[str, ...] = ()
    """The fields that the user wants empty."""

    @property
    def stated_scale(self) -> Scale | None:
        """The scale that the ratings' own headings state. That of an id says nothing of them."""
        if self.format == ONTARIO:
            return INDEX
        headings = [self.heading(field) for field in COMPONENTS if field in self.places]
        is_item = (snbi.item(heading) or _RATING_ITEM.search(heading) for heading in headings)
        return NBI if self.format in FEDERAL and any(is_item) else None

    @property
    def used(self) -> list[int]:
        return sorted({*self.places.values(), *self.years.values()})

    @property
    def passed_over(self) -> list[str]:
        used = self.used
        return [
            " ".join(name.split())
            for place, name in enumerate(self.header)
            if name.strip() and place not in used
        ]

    def is_chosen(self, field: str) -> bool:
        """Tell whether the user gave the field a column, or left it out."""
        return field in self.named or field in self.left_out

    def heading(self, field: str) -> str:
        return " ".join(self.header[self.places[field]].split())

    def unit_in_si(self, field: str) -> float:
        """Give the metres, or square metres, in one of the units that a size's heading states."""
        heading = self.heading(field).lower()
        for unit, metres in _METRES_IN.items():
            if field.endswith("_m") and re.search(rf"[(\[_ ]({unit})s?\.?\s*([)\]]|$)", heading):
                return metres
        if not self._in_feet(field):
            return 1.0
        return METRES_PER_FOOT**2 if field == "area_m2" else METRES_PER_FOOT

    def _in_feet(self, field: str) -> bool:
        """Tell whether a size is in feet. An area whose heading has no unit goes by the length's."""
        heading = self.heading(field)
        if self.format == SNBI_FORMAT and snbi.item(heading).startswith("BG"):
            return True
        words = heading.lower()
        if field != "area_m2":
            return bool(_FEET.search(words))
        if _SQUARE_FEET.search(words):
            return True
        if _SQUARE_METRES.search(words):
            return False
        return "length_m" in self.places and self._in_feet("length_m")


def plain(heading: str) -> str:
    """A heading without its case, punctuation, unit and inventory item number."""
    return "".join(_words(heading))


def _words(heading: str) -> list[str]:
    text = unicodedata.normalize("NFKC", heading.strip()[:_LONGEST_HEADING]).casefold().strip()
    text = re.sub(r"\(.*?\)|\[.*?\]|^\d+[a-z]?\b|[ _]\d+[a-z]?$|[ _](ft|feet)$", "", text)
    return re.findall(r"[^\W_]+", text)


def _in_full(heading: str) -> str:
    """As `plain`, with abbreviations written out, also where no space follows one, as in SUPERCOND."""
    words = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading.replace("#", " number")))
    if len(words) == 1 and (
        joined := re.fullmatch(r"(.+?)(rating|rtg|cond|date|built|no|num)", words[0])
    ):
        words = list(joined.groups())
    return "".join(_IN_FULL.get(word, word) for word in words)


def find_columns(header: Sequence[str], mapping: Mapping[str, str]) -> FieldColumns:
    """Decide which column is which field: by the user's mapping first, then by item codes, then by names."""
    places = {
        field: place
        for field, heading in mapping.items()
        if (place := _place(heading, header)) is not None
    }
    named = tuple(places)
    without_column = {field for field, heading in mapping.items() if heading == NO_COLUMN}
    fixed_year = None
    if "year" not in places and is_year(mapping.get("year", "")):
        fixed_year = int(mapping["year"])
        without_column.add("year")
    recognised = _with_recognised_fields(places, header, without_column)

    kind = _format_of(header)
    rates_by_row = kind in FEDERAL and not recognised.keys().isdisjoint(COMPONENTS)
    names_a_row_field = not {"year", *COMPONENTS}.isdisjoint(named)
    user_chose_rows = fixed_year or names_a_row_field or "overall" in without_column
    years = {} if rates_by_row or user_chose_rows else _year_columns(header)
    years = {year: place for year, place in years.items() if place not in places.values()}
    if len(years) < (1 if kind == ONTARIO else 2):
        years = {}
    if kind not in FEDERAL and not years:
        kind = ROWS

    misleading = {"year", "age", *COMPONENTS} if years else set()
    # The inventory's item 21 names who maintains the bridge, and its area is length × width, in no stated unit.
    misleading |= {"maintained", "area_m2"} if kind == NBI_FORMAT else {"record_type"}
    places |= {field: place for field, place in recognised.items() if field not in misleading}
    left_out = tuple(sorted(without_column))
    return FieldColumns(kind, places, years, tuple(header), named, fixed_year, left_out)


def _with_recognised_fields(
    given: Mapping[str, int], header: Sequence[str], without_column: set[str]
) -> dict[str, int]:
    """Give each remaining field the likeliest heading that no other field has taken."""
    places = dict(given)
    for known_headings, spelled in _spellings(header):
        for field, headings in known_headings.items():
            if field in places or field in without_column:
                continue
            matches = [spelled.index(name) for name in headings.split() if name in spelled]
            free = [place for place in matches if place not in places.values()]
            if free:
                places[field] = free[0]
    return places


def _spellings(header: Sequence[str]) -> Iterator[tuple[Mapping[str, str], list[str]]]:
    """Yield each way to spell the header, the surest first, after the fields' headings in that spelling."""
    names = [plain(heading) for heading in header]
    if _has_item_codes(header):
        items = [snbi.item(heading) for heading in header]
        yield snbi.ITEMS, items
        names = ["" if item else name for name, item in zip(names, items, strict=True)]
    yield _HEADINGS, names

    in_full = [name and _in_full(heading) for name, heading in zip(names, header, strict=True)]
    if "superstructure" not in " ".join(in_full):  # "Sub" alone may as well be a subdistrict.
        in_full = ["" if name == "sub" else full for name, full in zip(names, in_full, strict=True)]
    yield _HEADINGS, in_full


def _has_item_codes(header: Sequence[str]) -> bool:
    return len(_KEY_SNBI_ITEMS.intersection(map(snbi.item, header))) > 1


def _format_of(header: Sequence[str]) -> str:
    if _has_item_codes(header):
        return SNBI_FORMAT
    names = {plain(heading) for heading in header}
    if {"structurenumber", "statecode", "deckcond"} <= names:
        return NBI_FORMAT
    # An office's own table often borrows the heading of the id, and no other.
    item_count = sum(bool(_NUMBERED_ITEM.search(heading)) for heading in header)
    if item_count > 1 or "statecode" in names:
        if any(map(_ITEM_8.fullmatch, header)):
            return NBI_FORMAT
        if any(_INFOBRIDGE_ITEM_8.match(heading.lower()) for heading in header):
            return INFOBRIDGE
    return ONTARIO if "currentbci" in names else YEAR_COLUMNS


def _year_columns(header: Sequence[str]) -> dict[int, int]:
    """Find the place of each year that has a column of its own."""
    matches = [_YEAR_HEADING.fullmatch(heading.strip().lower()) for heading in header]
    return {int(match[1]): place for place, match in enumerate(matches) if match}


def is_year(heading: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", heading.strip()))


def lacking(columns: FieldColumns) -> list[str]:
    """The fields without which there is no inspection."""
    has = set(columns.places)
    needs = {
        "id": "id" in has,
        "year": columns.years or columns.fixed_year or "year" in has or {"built", "age"} <= has,
        "overall": columns.years or has & set(COMPONENTS),
    }
    return [field for field, met in needs.items() if not met]


def check_fields(mapping: Mapping[str, str]) -> None:
    for field in mapping:
        if field not in FIELDS:
            close = difflib.get_close_matches(field, FIELDS, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The fields are {', '.join(FIELDS)}."
            raise InputError(
                f"the column mapping names the field {field!r}, which does not exist. {hint}"
            )


def absent_headings(columns: FieldColumns, mapping: Mapping[str, str]) -> list[str]:
    settled = {*columns.named, *(["year"] if columns.fixed_year else [])}
    return [
        heading
        for field, heading in mapping.items()
        if field not in settled and heading != NO_COLUMN
    ]


def joined_mapping(remembered: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Join two mappings. A column that is given now no longer holds the field that it once did."""
    taken = {_letters(heading) for heading in given.values()} - {""}
    kept = {field: name for field, name in remembered.items() if _letters(name) not in taken}
    return {**kept, **given}


def _place(heading: str, header: Sequence[str]) -> int | None:
    """Find the column with that very heading, or else with its letters and digits."""
    if heading == NO_COLUMN:
        return None
    for spell in (lambda text: " ".join(text.split()), _letters):
        spelled = [spell(name) for name in header]
        if spell(heading) and spell(heading) in spelled:
            return spelled.index(spell(heading))
    return None


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())
