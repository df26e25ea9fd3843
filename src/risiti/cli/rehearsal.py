"""What `risiti dev` and `risiti sandbox` say of their simulated network."""

from risiti.cli.shared import console

_STEPS = """\
add() { curl -s "$NETWORK/$1" | curl "$RISITI_URL/v1/$1s" -H "Authorization: Bearer $RISITI_API_KEY" --json @-; }
add radius_database; add router    # or else: add mikrotik_router
curl $NETWORK/router/dial -d login=ab102 -d password=example    # or else: mikrotik_router/dial
curl $NETWORK/sessions"""


def print_steps() -> None:
    console.print("\nTo rehearse the ISP guide, with RADIUS or without:\n", style="bold")
    console.print(_STEPS, style="cyan")
