"""Functions that make one constant from another. A cached Plan calls them again, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from armnn_ep.ir.graph import Array

Form: TypeAlias = Callable[..., Array]  # of an array, and of numbers or tuples of them

_FORMS: dict[str, Form] = {}


def weight_form(form: Form) -> Form:
    assert form.__name__ not in _FORMS, "two forms have one name"
    _FORMS[form.__name__] = form
    return form


class Recipe(NamedTuple):
    form: str
    source: str
    arguments: tuple[Any, ...]

    def applied_to(self, content: Array) -> Array:
        return _FORMS[self.form](content, *self.arguments)
