"""Finds that an extra is missing before a long job starts, and not when it is half done."""

from importlib.util import find_spec


def require(*modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(f"No module named {module!r}", name=module)
