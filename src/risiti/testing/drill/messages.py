"""The texts that the ISP's subscribers get, read back from the gateway's record."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from risiti.testing.drill.business import PLAN_MINOR
from risiti.testing.drill.clock_jump import ClockJump
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import PERIOD, Isp
from risiti.testing.drill.parts import Part, Work
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.sms.gateway import Gateway, SmsPlan, Text

_PLANS = (SmsPlan(request="loses_reply"), SmsPlan(), SmsPlan(request="outage"), SmsPlan())
_MINUTE = timedelta(minutes=1)  # A text gives no seconds.
_RECEIVED = re.compile(r"we received KES ([\d,]+) \((\w+)\)")
_DUE = re.compile(r"KES ([\d,]+) is still due")
_END = re.compile(r"(paid up to|ended on) (\d+ \w+ \d+ \d\d:\d\d)")
_TRIES = """
    SELECT phone, text, (SELECT count(*) FROM jsonb_array_elements(history) AS try WHERE try ->> 'result' = 'started')
    FROM messages WHERE tenant_id = $1"""


class Messages(Part):
    _gateway: Gateway
    _rounds = 0

    async def prepare(self) -> None:
        self._gateway = self.drill.sandbox.sms["africastalking"]
        await self.drill.part(Isp).business.merchant.call("POST", "/v1/channels", self._gateway.channel())

    def next_round(self) -> list[Work]:
        self._gateway.plan = _PLANS[self._rounds % len(_PLANS)]
        self._rounds += 1
        return []

    def end_faults(self) -> None:
        self._gateway.plan = SmsPlan()

    async def audit(self, findings: Findings) -> None:
        isp, inboxes = self.drill.part(Isp), defaultdict(list)
        for text in self._gateway.sent:
            inboxes[text.to].append(text)
        # Only the engine knows in which tries a worker died. No more than two copies are allowed on its word.
        deaths: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for row in await self.drill.site.rows(_TRIES, isp.business.tenant_id):
            deaths[row["phone"]][row["text"]] += row["count"]
        money = isp.money()
        for subscriber in isp.subscribers:
            if phone := subscriber.phone:
                who, texts = subscriber.account, inboxes.pop(phone, [])
                self._check_receipts(who, texts, money[who], deaths[phone], findings)
                self._check_ends(who, texts, money[who], deaths[phone], findings)
        for phone in inboxes:
            findings.messages_wrong.add(f"{phone} is no subscriber's, and was texted")
        self.drill.made["ISP's text"] = len(self._gateway.sent)

    def _check_receipts(
        self, who: str, texts: Sequence[Text], money: Sequence[Moved], deaths: Counter[str], findings: Findings
    ) -> None:
        """One text for each payment, with its code, its sum, and what is left to pay."""
        paid, told = {each.number: each.amount_minor for each in money}, defaultdict(list)
        for text in texts:
            if not (said := _RECEIVED.search(text.text)):
                continue
            minor, code = _minor(said[1]), said[2]
            told[code].append(text.text)
            # By the order in which they were heard of, this payment came alone or with the subscriber's other one.
            dues = {PLAN_MINOR - each % PLAN_MINOR for each in (minor, sum(paid.values()))}
            if minor != paid.get(code) or ((due := _DUE.search(text.text)) and _minor(due[1]) not in dues):
                findings.messages_wrong.add(f'{who} was told a wrong sum: "{text.text}"')
        for code in paid:
            copies = told[code]
            if len(copies) == 2 and copies[0] == copies[1] and deaths[copies[0]]:
                findings.messages_in_doubt.add(f"{who} was told twice of {code}, since a worker died while sending")
            elif len(copies) > 1:
                findings.messages_wrong.add(f"{who} was told {len(copies)} times of {code}")
            elif not copies and any(code in words and count > 1 for words, count in deaths.items()):
                findings.messages_in_doubt.add(f"{who} was not told of {code}, since two workers died while sending")
            elif not copies:
                findings.messages_wrong.add(f"{who} was not told of {code}")

    def _check_ends(
        self, who: str, texts: Sequence[Text], money: Sequence[Moved], deaths: Counter[str], findings: Findings
    ) -> None:
        """Each end is one that their money bought, and they were told the last one after any that was wrong."""
        jump, zone = self.drill.part(ClockJump), ZoneInfo(self.drill.part(Isp).zone)
        periods, known = sum(each.amount_minor for each in money) // PLAN_MINOR, 0
        for text in texts:
            if not (said := _END.search(text.text)):
                continue
            end = datetime.strptime(said[2], "%d %b %Y %H:%M").replace(tzinfo=zone)
            fitting = (n for n in range(1, periods + 1) if money[0].at - _MINUTE <= end - n * PERIOD <= text.at)
            if said[1] == "paid up to" and (bought := next(fitting, 0)):
                known = max(known, bought)
            else:
                known = 0
                tally = findings.done_by_wrong_clock if jump.spans(text.at) else findings.messages_wrong
                tally.add(f'{who} was told a wrong end: "{text.text}"')
        if known != periods:
            tally = findings.messages_in_doubt if any(n > 1 for n in deaths.values()) else findings.messages_wrong
            tally.add(f"{who} paid for {periods} periods, and was left without the right end")


def _minor(shillings: str) -> int:
    return int(shillings.replace(",", "")) * 100
