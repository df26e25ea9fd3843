import pkgutil
from importlib import import_module
from typing import Any

from risiti import rails
from risiti.rails.rail import Rail

_PACKAGES = [import_module(f"risiti.rails.{each.name}") for each in pkgutil.iter_modules(rails.__path__) if each.ispkg]
RAILS: dict[str, type[Rail[Any]]] = {
    package.__name__.rpartition(".")[2]: getattr(package, package.__all__[0]) for package in _PACKAGES
}
