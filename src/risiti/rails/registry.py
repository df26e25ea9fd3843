from typing import Any

from risiti.rails.mpesa import Mpesa
from risiti.rails.paystack import Paystack
from risiti.rails.rail import Rail

RAILS: dict[str, type[Rail[Any]]] = {
    "mpesa": Mpesa,
    "paystack": Paystack,
}
