"""What a payer would see: a provider's hosted checkout, and a phone that shows prompts."""

from collections.abc import Iterable
from html import escape
from urllib.parse import quote

from aiohttp import web

from risiti.testing.sandbox.amounts import major
from risiti.testing.sandbox.simulator import Charge, Simulator

_PROMPTS_SHOWN = 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
}
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; --green: #0b7a4b;
  --page: light-dark(#eef1ed, #141816); --card: light-dark(#fff, #232926); --soft: light-dark(#5b665f, #a3afa8) }
* { box-sizing: border-box; margin: 0 }
body { min-height: 100vh; display: grid; place-content: center; gap: 1rem; padding: 1rem; background: var(--page) }
main { width: min(23rem, 100vw - 2rem); display: grid; gap: .75rem; align-content: start }
.phone { height: min(42rem, 85vh); overflow-y: auto; padding: 1rem; border: .6rem solid #1b1f1d;
  border-radius: 2.5rem; background: linear-gradient(160deg, #0b7a4b, #0a3d3a); color: #fff }
.phone > h1, .phone > p { text-align: center; padding: .75rem; font-size: 1rem; font-weight: 500 }
article { padding: 1.5rem; border-radius: 1rem; background: var(--card); color: CanvasText;
  box-shadow: 0 .25rem 1.5rem #0002; overflow-wrap: anywhere }
.phone article { padding: 1rem 1.25rem }
h2 { font-size: .8rem; letter-spacing: .08em; text-transform: uppercase; color: var(--soft) }
strong { display: block; font-size: 1.75rem; font-variant-numeric: tabular-nums }
article p, footer { color: var(--soft) }
footer { text-align: center; font-size: .85rem }
form { display: flex; gap: .5rem; margin-top: 1rem }
button { flex: 1; padding: .65rem; border: 1px solid #8886; border-radius: .6rem; background: none;
  font: inherit; font-weight: 600; cursor: pointer }
button[value=pay] { border-color: var(--green); background: var(--green); color: #fff }
"""


def checkout(simulator: Simulator, charge: Charge) -> web.Response:
    return _page("Checkout", f"<main>{_card(simulator, charge)}</main>")


def phone(simulators: Iterable[Simulator]) -> web.Response:
    """A charge with nowhere to send the payer afterwards is a prompt."""
    prompts = [(each, charge) for each in simulators for charge in each.charges.values() if not charge.return_url]
    prompts.sort(key=lambda prompt: (prompt[1].status == "waiting", prompt[1].created_at), reverse=True)
    cards = "".join(_card(*prompt) for prompt in prompts[:_PROMPTS_SHOWN]) or "<p>No prompts yet.</p>"
    body = f'<main class="phone"><h1>Every payer\'s phone</h1>{cards}</main>'
    return _page("Phone", body, '<meta http-equiv="refresh" content="3">')


def _card(simulator: Simulator, charge: Charge) -> str:
    amount = major(charge.amount_minor, charge.currency)
    card = f"<h2>{simulator.provider}</h2><strong>{escape(charge.currency)} {amount:,}</strong>"
    card += f"<p>{escape(charge.payer)}{'' if charge.status == 'waiting' else f' · {charge.status}'}</p>"
    # A hosted page can be tried again after a decline. A prompt is gone.
    if charge.status == "waiting" or (charge.status == "declined" and charge.return_url):
        card += (
            f'<form method="post" action="/{simulator.provider}/_/charges/{quote(charge.id, safe="")}">'
            '<button name="payer" value="pay">Pay</button><button name="payer" value="decline">Decline</button></form>'
        )
    return f"<article>{card}</article>"


def _page(title: str, body: str, head: str = "") -> web.Response:
    text = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{title} · Risiti sandbox</title>{head}<style>{_STYLE}</style>"
        f"{body}<footer>Risiti sandbox. No real money moves.</footer></html>"
    )
    return web.Response(text=text, content_type="text/html", headers=_HEADERS)
