"""Plans that are not loaded yet, and the form in which they leave a process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan
from armnn_ep.ir.tensors import Constant
from armnn_ep.ir.weight_forms import Recipe
from armnn_ep.runtime.weights import Weights


@dataclass(frozen=True, eq=False)
class Draft:
    """A Plan, and the content of each source of its weights."""

    plan: Plan
    content: Callable[[str], Array]

    @staticmethod
    def of(plan: Plan, constants: Mapping[str, Constant]) -> "Draft":
        return Draft(plan, lambda source: constants[source].take())


class Parcel(NamedTuple):
    """A Plan as plain data, with the constants that its operators made."""

    plan: Plan
    recipes: list[tuple[Any, ...]]  # a name, then the fields of a Recipe
    tables: list[tuple[str, Array]]

    @staticmethod
    def of(graph: Graph, plan: Plan, constants: Mapping[str, Constant]) -> "Parcel":
        own = {value.source for value in graph.values}
        made = [constants[name] for name in {w.source for w in plan.weights} - own - {""}]
        recipes = {c.name: c.recipe for c in made if c.recipe and c.recipe.source in own}
        tables = [(c.name, c.array) for c in made if c.name not in recipes]
        return Parcel(plan, [(name, *recipe) for name, recipe in recipes.items()], tables)

    def opened(self, weights: Weights) -> Draft:
        recipes = {name: Recipe(*recipe) for name, *recipe in self.recipes}
        tables = dict(self.tables)

        def content(source: str) -> Array:
            if recipe := recipes.get(source):
                return recipe.applied_to(weights.content(recipe.source))
            return tables[source] if source in tables else weights.content(source)

        return Draft(self.plan, content)
