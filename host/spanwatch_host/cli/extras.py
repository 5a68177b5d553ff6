"""Which extra brings a library that is not installed."""

import re
from importlib.metadata import requires

_DISTRIBUTIONS = {"sklearn": "scikit-learn"}


def explain_missing(missing: ModuleNotFoundError) -> str:
    module = (missing.name or "").partition(".")[0]
    distribution = _DISTRIBUTIONS.get(module, module.replace("_", "-"))
    in_hub = any(
        re.match(rf"{re.escape(distribution)}\b.*extra == .hub.", line) for line in requires("spanwatch") or []
    )
    extra = "hub" if in_hub else "host"
    return (
        f"this command needs {distribution}, which is not installed. "
        f'Install the {extra} extra: pip install ".[{extra}]" in the Spanwatch folder.'
    )
