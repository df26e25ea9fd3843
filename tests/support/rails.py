"""The registered rails, by what they can do."""

from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS

COLLECTING = [name for name, rail in RAILS.items() if issubclass(rail, Collects)]
HOSTED = [name for name in COLLECTING if RAILS[name].style == "checkout"]
