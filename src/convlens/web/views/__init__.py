"""What the page may ask. Each query is a function from a request's settings to numbers and text.

A new view adds a module here with its queries, and one in `static/js/views` that draws the answers.
"""

from collections.abc import Callable
from typing import Any

from convlens.web.recipes import filter_recipe, layer_recipe, recipe
from convlens.web.request import ViewRequest
from convlens.web.views import chain, maps, network, onnx, panels, picture, steps

QUERIES: dict[str, Callable[[ViewRequest], dict[str, Any]]] = {
    "choices": panels.choices,
    "photo": panels.photo,
    "kernel": panels.kernel,
    "model": panels.model,
    "first-model": panels.first_model,
    "input": maps.shown_input,
    "maps": maps.large_maps,
    "sheet": maps.sheet,
    "probe": maps.probe,
    "design": maps.design,
    "recipe": recipe,
    "before": picture.before,
    "after": picture.after,
    "filter-recipe": filter_recipe,
    "steps": steps.steps,
    "chain": chain.chain,
    "link": chain.link_of_kernel,
    "network": network.network,
    "pass": network.forward,
    "layers": onnx.layers,
    "layer": onnx.layer,
    "unit": onnx.unit,
    "layer-recipe": layer_recipe,
}
