from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import safaricom
from risiti.rails.calls import misconfigured, probe
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.networks import MPESA
from risiti.rails.notice import Notice
from risiti.rails.rail import Acknowledgement, Answer, Context, Finding, Rail, Webhook
from risiti.rails.tuma import callbacks
from risiti.rails.tuma.api import Api, TumaCredentials
from risiti.rails.tuma.facts import FACTS

_NO_SANDBOX = (
    "Tuma has no sandbox, so a test tenant would move real money. "
    "Set base_url to the simulator from `risiti sandbox`, or use a live tenant."
)


class Tuma(Rail[TumaCredentials], Collects):
    title = "Tuma"
    registration = "not_needed"
    credentials_form = TumaCredentials
    networks = (MPESA,)
    passes_money_on = True
    style = "prompt"
    facts = FACTS

    def __init__(self, credentials: TumaCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)
        self._may_call = context.live or context.base_url is not None

    def authenticate(self, webhook: Webhook) -> None:
        """Tuma signs nothing. The URL's secret is the only proof."""

    def read(self, webhook: Webhook) -> Notice:
        return callbacks.read(webhook.body)

    def acknowledge(self, webhook: Webhook, acknowledgement: Acknowledgement) -> Answer:
        return Answer.json(success=True, message="Callback received")

    async def register(self) -> str:
        return "Tuma needs no registration: each payment carries its own callback URL."

    async def check(self) -> list[Finding]:
        return [await probe("credentials", self.prepare(), "Tuma accepts the email and API key.")]

    def vet_set_up(self) -> None:
        if not self._may_call:
            raise Invalid("connection", f"cannot start a payment. {_NO_SANDBOX}")

    def vet(self, amount: Money, phone: str | None) -> None:
        self.vet_set_up()
        safaricom.vet(amount, phone)

    async def prepare(self) -> None:
        if not self._may_call:  # Again, since a check and a resumed payment are not vetted.
            raise misconfigured("no_sandbox", _NO_SANDBOX)
        await self.api.bearer.token()

    async def collect(self, attempt: Attempt) -> Started:
        return await self.api.push(attempt)

    def can_query(self, attempt: Attempt) -> bool:
        return False

    async def query(self, attempt: Attempt) -> list[Notice]:
        """Tuma has no status query, so only a callback or the bank can end the silence."""
        return []
