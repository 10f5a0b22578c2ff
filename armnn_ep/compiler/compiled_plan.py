"""A Plan as plain data, with the constants that its operators made. It can be stored or sent."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.tensors import Constant
from armnn_ep.ir.weight_forms import Recipe


class CompiledPlan(NamedTuple):
    plan: Plan
    recipes: list[tuple[Any, ...]]  # a name, then the fields of a Recipe
    tables: list[tuple[str, Array]]

    @staticmethod
    def of(graph: Graph, plan: Plan, constants: Mapping[str, Constant]) -> "CompiledPlan":
        own = {value.source for value in graph.values}
        made = [constants[name] for name in {w.source for w in plan.weights} - own - {""}]
        recipes = {c.name: c.recipe for c in made if c.recipe and c.recipe.source in own}
        tables = [(c.name, c.array) for c in made if c.name not in recipes]
        return CompiledPlan(plan, [(name, *recipe) for name, recipe in recipes.items()], tables)

    def contents(self, graph: Graph) -> Callable[[str], Array]:
        """What gives the content of each source of its weights."""
        loads = {value.source: value.load for value in graph.values if value.load}
        recipes = {name: Recipe(*recipe) for name, *recipe in self.recipes}
        tables = dict(self.tables)

        def content(source: str) -> Array:
            if recipe := recipes.get(source):
                return recipe.applied_to(loads[recipe.source]())
            return tables[source] if source in tables else np.asarray(loads[source](), order="C")

        return content
