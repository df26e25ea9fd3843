from typing import Any

from risiti.rails.airtel import Airtel
from risiti.rails.bank import Bank
from risiti.rails.flutterwave import Flutterwave
from risiti.rails.kopokopo import KopoKopo
from risiti.rails.monnify import Monnify
from risiti.rails.mpesa import Mpesa
from risiti.rails.mtn import Mtn
from risiti.rails.pawapay import PawaPay
from risiti.rails.paystack import Paystack
from risiti.rails.rail import Rail
from risiti.rails.tuma import Tuma

RAILS: dict[str, type[Rail[Any]]] = {
    "mpesa": Mpesa,
    "paystack": Paystack,
    "flutterwave": Flutterwave,
    "monnify": Monnify,
    "kopokopo": KopoKopo,
    "tuma": Tuma,
    "mtn": Mtn,
    "pawapay": PawaPay,
    "airtel": Airtel,
    "bank": Bank,
}
