"""Exports a model package's Keras layers without importing TensorFlow."""

import importlib
from collections.abc import Callable, Collection
from types import ModuleType, SimpleNamespace
from typing import Any

import wrapt


def export_layers_lazily(package: str, class_names: Collection[str]) -> Callable[[str], Any]:
    """Returns a module `__getattr__` that imports `package.layers` on first use.

    It also makes `import package` sufficient for `keras.saving.load_model`, which finds only
    registered classes: once Keras is imported, each name is registered with a proxy. The class
    replaces its proxy when `package.layers` is imported.
    """

    def get_layer_class(name: str) -> Any:
        if name not in class_names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.layers"), name)

    def make_proxy(name: str) -> SimpleNamespace:
        return SimpleNamespace(from_config=lambda config: get_layer_class(name).from_config(config))

    def register_proxies(keras: ModuleType) -> None:
        for name in class_names:
            keras.saving.get_custom_objects().setdefault(f"{package}>{name}", make_proxy(name))

    wrapt.register_post_import_hook(register_proxies, "keras")
    return get_layer_class
