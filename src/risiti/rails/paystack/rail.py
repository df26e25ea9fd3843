from risiti.errors import Invalid
from risiti.money import Money
from risiti.rails.calls import probe
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.notice import Notice
from risiti.rails.paystack import charges
from risiti.rails.paystack.api import Api, PaystackCredentials
from risiti.rails.rail import Context, Finding, Rail, Webhook, require_hmac
from risiti.rails.wire import Field

_CURRENCIES = ("NGN", "GHS", "KES", "ZAR", "USD", "XOF")


class Paystack(Rail[PaystackCredentials], Collects):
    title = "Paystack"
    credentials_form = PaystackCredentials
    secret_fields = ("authorization_code",)  # It can charge the card again.
    style = "checkout"

    def __init__(self, credentials: PaystackCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        require_hmac(webhook.headers.get("x-paystack-signature"), self.credentials.secret_key, webhook.body, "sha512")

    def read(self, webhook: Webhook) -> Notice:
        fields = Field.parse(webhook.body)
        event = fields["event"].id()
        if event == "charge.success":
            return charges.read(self.api, event, webhook.body, fields["data"])
        return Notice(event, webhook.body)

    async def check(self) -> list[Finding]:
        asked = charges.verify(self.api, "risiti-connection-check")
        return [await probe("credentials", asked, "Paystack accepts the secret key.")]

    @property
    def queries_per_minute(self) -> float:
        return 6000 if self.context.base_url else 500 if self.context.live else 80

    def vet(self, amount: Money, phone: str | None) -> None:
        if amount.currency not in _CURRENCIES:
            raise Invalid("currency", f"Paystack takes {', '.join(_CURRENCIES)}.")

    async def collect(self, attempt: Attempt) -> Started:
        return await charges.initialize(self.api, attempt)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return [await charges.verify(self.api, str(attempt.provider_reference))]
