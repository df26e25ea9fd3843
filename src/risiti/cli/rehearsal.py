"""What `risiti dev` and `risiti sandbox` say of their simulated network."""

from risiti.cli.shared import console

_STEPS = (
    ("With RADIUS", 'api /v1/radius_databases "$(curl -s $NETWORK/radius_database)"'),
    ("", 'api /v1/routers "$(curl -s $NETWORK/router)"'),
    ("", "curl $NETWORK/router/dial -d login=ab102 -d password=example"),
    ("With a MikroTik router alone", 'api /v1/mikrotik_routers "$(curl -s $NETWORK/mikrotik_router)"'),
    ("", "curl $NETWORK/mikrotik_router/dial -d login=ab102 -d password=example"),
    ("Who is online", "curl $NETWORK/sessions"),
)


def print_steps() -> None:
    console.print("\nTo rehearse the ISP guide, whose `api` shorthand these use:", style="bold")
    for title, command in _STEPS:
        if title:
            console.print(f"# {title}", style="dim")
        console.print(command, style="cyan")
