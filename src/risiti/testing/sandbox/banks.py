"""The banks, branches and accounts that the gateways' simulators know. Outside Nigeria, most codes are made up."""

import re

HOLDER = "RECIPIENT"

BANKS = {
    "NG": {
        "044": "Access Bank",
        "035A": "ALAT by Wema",
        "050": "Ecobank Nigeria",
        "070": "Fidelity Bank",
        "011": "First Bank of Nigeria",
        "214": "First City Monument Bank",
        "058": "Guaranty Trust Bank",
        "082": "Keystone Bank",
        "50211": "Kuda Bank",
        "50515": "Moniepoint MFB",
        "999992": "OPay",
        "999991": "PalmPay",
        "076": "Polaris Bank",
        "MFB50094": "Sandbox Microfinance Bank",
        "221": "Stanbic IBTC Bank",
        "232": "Sterling Bank",
        "032": "Union Bank of Nigeria",
        "033": "United Bank for Africa",
        "035": "Wema Bank",
        "057": "Zenith Bank",
    },
    "GH": {"030100": "Absa Bank Ghana", "130100": "Ecobank Ghana", "040100": "GCB Bank", "280100": "Access Bank Ghana"},
    "KE": {"01": "KCB Bank Kenya", "03": "Absa Bank Kenya", "11": "Co-operative Bank", "68": "Equity Bank Kenya"},
    "ZA": {"632005": "Absa Bank", "470010": "Capitec Bank", "250655": "First National Bank", "198765": "Nedbank"},
    "UG": {"UG040": "Stanbic Bank Uganda", "UG160": "Centenary Bank"},
    "TZ": {"TZ003": "CRDB Bank", "TZ016": "NMB Bank"},
    "RW": {"RW040": "Bank of Kigali"},
    "MW": {"MW001": "National Bank of Malawi"},
    **{country: {f"{country}059": "Ecobank"} for country in ("BJ", "CI", "SN", "CM", "GA", "TD")},
}


def branches_of(bank_code: str) -> dict[str, str]:
    return {f"{bank_code}01": "Head Office", f"{bank_code}02": "Market Street"}


def exists(country: str, bank_code: str, number: str) -> bool:
    """Any number of the right length is an account, except one of zeros."""
    digits = "{10}" if country == "NG" else "{6,24}"
    return bank_code in BANKS[country] and bool(re.fullmatch(f"[0-9]{digits}", number) and number.strip("0"))
