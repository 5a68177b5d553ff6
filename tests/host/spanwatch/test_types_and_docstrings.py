"""Every public name says what it takes, gives and raises, to a reader and to a type checker."""

import inspect
import re
from dataclasses import fields
from typing import Any

import pytest

import spanwatch as sw
from spanwatch._arguments import FileOptions, ReadingOptions
from spanwatch_host.recordings import ReadOptions


def public_names():
    for name in sw.__all__:
        value = getattr(sw, name)
        yield name, value
        if inspect.isclass(value):
            for member_name, member in vars(value).items():
                if not member_name.startswith("_"):
                    yield f"{name}.{member_name}", getattr(member, "fget", member)


PUBLIC = dict(public_names())
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


def is_property(name):
    owner, _, member = name.partition(".")
    return bool(member) and isinstance(getattr(PUBLIC[owner], member), property)


def described(function, section):
    """List the names in one section of a docstring."""
    found = re.search(rf"^{section}:\n((?:    .*\n?)+)", inspect.getdoc(function), re.MULTILINE)
    return re.findall(r"^    \**(\w+)", found[1], re.MULTILINE) if found else []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_name_has_a_docstring(name):
    assert PUBLIC[name].__doc__


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_and_result_has_a_real_type(name):
    signature = inspect.signature(PUBLIC[name])
    types = [each.annotation for each in signature.parameters.values() if each.name != "self"]
    for annotation in (*types, signature.return_annotation):
        assert annotation not in (Any, "Any", object, inspect.Signature.empty)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not is_property(name)])
def test_a_docstring_gives_the_arguments_the_result_and_the_errors(name):
    function = PUBLIC[name]
    signature = inspect.signature(function)
    arguments = [each for each in signature.parameters if each != "self"]
    assert described(function, "Args") == arguments
    assert bool(described(function, "Returns")) == (signature.return_annotation is not None)
    if arguments:
        assert described(function, "Raises")


def test_the_typed_and_described_options_are_those_that_read_takes():
    taken = {field.name for field in fields(ReadOptions)} | {"start"}
    assert set(ReadingOptions.__annotations__) == taken
    assert described(sw.read, "Keyword Args") == list(FileOptions.__annotations__)
