"""The columns of a table of inspections."""

COMPONENTS = ("overall", "deck", "superstructure", "substructure", "culvert")
PARTS = COMPONENTS[1:]
MEASURES = ("length_m", "width_m", "span_m", "spans", "lanes", "traffic")
CATEGORIES = ("category", "region", "material", "design", "form")
KEY = ["jurisdiction", "id"]
WHEREABOUTS = ("name", "crosses", "place", "county", "latitude", "longitude")
"""What tells a reader which structure a row is about."""
WORKS = ("maintained", "repaired", "rebuilt")
"""Whether work came before the inspection; and the years of major work and of a replacement, which may follow it."""
TEXTS = (*KEY, "former_id", *WHEREABOUTS[:4], *CATEGORIES)
COLUMNS = (
    *KEY,
    "former_id",
    *WHEREABOUTS,
    "year",
    *COMPONENTS,
    "built",
    *WORKS,
    *MEASURES,
    *CATEGORIES,
    "area_m2",  # Only where it is stated. Otherwise it is length × width.
    "revised",  # The year of an inspection of one part or damage, which may have changed these ratings.
)
