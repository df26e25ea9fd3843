"""pawaPay's countries and operators, from its table of providers."""

from dataclasses import dataclass

from risiti.testing.sandbox.amounts import major


@dataclass(frozen=True, slots=True)
class Market:
    country: str
    prefix: str
    digits: tuple[int, ...]
    """How many may follow the prefix."""
    currencies: tuple[str, ...]
    providers: dict[str, str]
    """Each with the first digits of the numbers that it is predicted for."""

    def predict(self, phone: str) -> str | None:
        national = phone.removeprefix(self.prefix)
        return next((name for name, starts in self.providers.items() if national.startswith((*starts.split(),))), None)


MARKETS = (
    Market("KEN", "254", (9,), ("KES",), {"MPESA_KEN": "70 71 72 74 757 758 759 768 769 79 11"}),
    Market("UGA", "256", (9,), ("UGX",), {"MTN_MOMO_UGA": "76 77 78 79", "AIRTEL_OAPI_UGA": "70 74 75"}),
    Market(
        "TZA",
        "255",
        (9,),
        ("TZS",),
        {"VODACOM_TZA": "74 75 76", "AIRTEL_TZA": "68 69 78", "TIGO_TZA": "65 67 71 77", "HALOTEL_TZA": "61 62"},
    ),
    Market("RWA", "250", (9,), ("RWF",), {"MTN_MOMO_RWA": "78 79", "AIRTEL_RWA": "72 73"}),
    Market("ZMB", "260", (9,), ("ZMW",), {"MTN_MOMO_ZMB": "76 96", "AIRTEL_OAPI_ZMB": "77 97", "ZAMTEL_ZMB": "75 95"}),
    Market("MWI", "265", (9,), ("MWK",), {"AIRTEL_MWI": "9", "TNM_MWI": "8"}),
    Market(
        "GHA",
        "233",
        (9,),
        ("GHS",),
        {"MTN_MOMO_GHA": "24 25 53 54 55 59", "AIRTELTIGO_GHA": "26 27 56 57", "VODAFONE_GHA": "20 50"},
    ),
    Market("NGA", "234", (10,), ("NGN",), {"MTN_MOMO_NGA": "703 706 803 806 81 903", "AIRTEL_NGA": "701 708 802 808"}),
    Market(
        "COD", "243", (9,), ("CDF", "USD"), {"VODACOM_MPESA_COD": "81 82 83", "AIRTEL_COD": "97 99", "ORANGE_COD": "8"}
    ),
    Market("CMR", "237", (9,), ("XAF",), {"MTN_MOMO_CMR": "67 650 651 652 653 654 68", "ORANGE_CMR": "65 69"}),
    Market("COG", "242", (9,), ("XAF",), {"MTN_MOMO_COG": "06", "AIRTEL_COG": "04 05"}),
    Market("GAB", "241", (8,), ("XAF",), {"AIRTEL_GAB": "7 04 07", "MOOV_GAB": "6 05 06"}),
    Market("BEN", "229", (8, 10), ("XOF",), {"MTN_MOMO_BEN": "015 0161 0162 0196 0197", "MOOV_BEN": "016 019"}),
    Market("BFA", "226", (8,), ("XOF",), {"MOOV_BFA": "01 02 60 61 62 70 71 72", "ORANGE_BFA": "05 06 07 65 66 74"}),
    Market("CIV", "225", (10,), ("XOF",), {"MTN_MOMO_CIV": "05", "MOOV_CIV": "01", "ORANGE_CIV": "07", "WAVE_CIV": ""}),
    Market("SEN", "221", (9,), ("XOF",), {"FREE_SEN": "76", "ORANGE_SEN": "77 78", "WAVE_SEN": ""}),
    Market("ETH", "251", (9,), ("ETB",), {"MPESA_ETH": "7"}),
    Market("LSO", "266", (8,), ("LSL",), {"MPESA_LSO": "5"}),
    Market("MOZ", "258", (9,), ("MZN",), {"VODACOM_MOZ": "84 85", "MOVITEL_MOZ": "86 87"}),
    Market("SLE", "232", (8,), ("SLE",), {"ORANGE_SLE": "7"}),
)
AUTH_TYPES = {"WAVE_CIV": "REDIRECT_AUTH", "WAVE_SEN": "REDIRECT_AUTH", "ORANGE_BFA": "PREAUTH"}

_WHOLE = ("VODACOM_TZA", "TIGO_TZA", "HALOTEL_TZA", "AIRTEL_NGA")
_WHOLE_DEPOSITS = ("MPESA_KEN", "MOVITEL_MOZ")


def of_phone(phone: str) -> Market | None:
    fitting = (each for each in MARKETS if phone.startswith(each.prefix) and len(phone) - 3 in each.digits)
    return next(fitting, None) if phone.isascii() and phone.isdecimal() else None


def of_provider(provider: str) -> Market | None:
    return next((each for each in MARKETS if provider in each.providers), None)


def has_decimals(provider: str, currency: str, kind: str) -> bool:
    """The real one takes them in UGX at MTN and in XAF in Gabon. Money here is counted in ISO's minor units."""
    is_whole = provider in _WHOLE or (kind == "deposit" and provider in _WHOLE_DEPOSITS)
    return not (is_whole or major(1, currency) == 1 or (provider, currency) == ("VODACOM_MPESA_COD", "CDF"))


def padded(amount_minor: int, currency: str) -> str:
    """pawaPay writes two decimals, even where the currency has none."""
    return f"{major(amount_minor, currency):.2f}"
