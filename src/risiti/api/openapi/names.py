"""The names of schemas, which become the names of classes in a generated client."""

import json
import re
from collections.abc import Iterable

from risiti.api.openapi.schemas import COMPONENTS, Schema, Schemas, or_null, pascal, ref, within

# A class is named for its own module, and some of those names say too little among all the others.
_MODELS = {
    "Acknowledgement": "BillAcknowledgement",
    "AllArrived": "SettlementsConfirmation",
    "Assignment": "ReceiptAssignment",
    "Attempt": "JobAttempt",
    "Attention": "AttentionPage",
    "Blocker": "MonthBlocker",
    "Cancellation": "PayoutCancellation",
    "Candidate": "SettlementCandidate",
    "Certificate": "MikrotikCertificate",
    "ChangePlan": "ChangePlanAction",
    "ChangeTags": "ChangeTagsAction",
    "ChangeView": "AuditRecord",
    "Closing": "MonthClosing",
    "Columns": "MappingColumns",
    "Confirmation": "CutoffsConfirmation",
    "Contacts": "AlertContacts",
    "Correction": "ReceiptCorrection",
    "Counted": "Count",
    "Counts": "SubscriberCounts",
    "Coverage": "SettlementCoverage",
    "Effect": "DryRunEffect",
    "Enquiry": "AccountNameEnquiry",
    "Extension": "SubscriptionExtension",
    "Finding": "CheckupFinding",
    "FromCredit": "PaymentFromCredit",
    "GiveDays": "GiveDaysAction",
    "Holder": "AccountHolder",
    "Imported": "ImportResult",
    "Item": "AttentionItem",
    "Limit": "PayoutLimit",
    "LinkView": "OrderLink",
    "ListedView": "BankOrBranch",
    "Match": "SettlementMatch",
    "OptIn": "BillManagerOptIn",
    "OptedIn": "BillManagerOptInResult",
    "Outcome": "SendOutcome",
    "Pause": "CutoffsPause",
    "Preview": "TemplatePreview",
    "Quiet": "QuietCustomers",
    "Reason": "SettlementReason",
    "Registration": "RegistrationResult",
    "Remark": "SettlementRemark",
    "Replayed": "ReplayedJobs",
    "Report": "ReconciliationReport",
    "Resolution": "ReviewResolution",
    "Reversal": "ReceiptReversal",
    "Rotation": "KeyRotation",
    "Selection": "SubscriberSelection",
    "SendSms": "SendSmsAction",
    "Standing": "SubscriberStanding",
    "Step": "TimelineStep",
    "Tally": "ReportTally",
    "Totals": "BulkTotals",
    "Trial": "ChannelTest",
    "Try": "MessageTry",
    "TryView": "PaymentTry",
    "Voiding": "ReceiptVoiding",
    "Where": "Destination",
    "Window": "PullWindow",
}
# A type that has no class is named after a field that has it, unless that name is here.
_TYPES = {
    "BankFeedWhen": "BankCondition",
    "ConnectionBreaker": "BreakerState",
    "ConnectionProvider": "Provider",
    "ChangePlanActionWhen": "PlanChangeTime",
    "ChannelGateway": "Gateway",
    "ExportSheetFormat": "FileFormat",
    "ExportSheetSheet": "Sheet",
    "ListEventsType": "EventType",
    "MappingDateOrder": "DateOrder",
    "NewSampleType": "SampleType",
    "PaymentChannels": "PayChannel",
    "PaymentHeldBecause": "HeldBecause",
    "SubscriberStatus": "SubscriptionStatus",
    "TotalEffectTotal": "TotalKind",
    "TrialNextStep": "TrialStepName",
}


def public(name: str) -> str:
    if page := re.fullmatch(r"Page_(\w+)_", name):
        return f"{public(page[1])}Page"
    return _MODELS.get(name) or name.removesuffix("View")


def with_public_names(document: Schema) -> Schema:
    renamed: Schema = json.loads(re.sub(f'(?<="{COMPONENTS})[^"]+', lambda name: public(name[0]), json.dumps(document)))
    schemas: Schemas = {}
    for name, schema in renamed["components"]["schemas"].items():
        add(schemas, public(name), schema)
    renamed["components"]["schemas"] = schemas
    return renamed


def add(schemas: Schemas, name: str, schema: Schema) -> Schema:
    """Gives a reference to it."""
    if schemas.setdefault(name, schema) != schema:
        raise ValueError(f"Two schemas would be called {name}. Rename a class, or give it a name in {__name__}.")
    return ref(name)


def name_inline_types(schemas: Schemas, fields: Iterable[tuple[str, str, Schema]]) -> None:
    """Names each enum, and each dictionary that may be null, after the shortest-named owner of such a field.

    A generator would make a class for each place that has one, with a name such as `ListOrdersStatusType0`.
    """
    named: dict[str, Schema] = {}
    for owner, field, schema in sorted(fields, key=lambda each: (len(each[0]), each[0])):
        for each in list(within(schema)):
            if "enum" in each:
                inline = {"type": each.get("type", "string"), "enum": each["enum"]}
            elif each.get("anyOf", [{}])[0].get("type") == "object":
                inline = each["anyOf"][0]
            else:
                continue
            shape, name = json.dumps(sorted(inline["enum"]) if "enum" in inline else inline), owner + pascal(field)
            if shape not in named:
                named[shape] = add(schemas, _TYPES.get(name, name), inline)
            for key in inline:
                each.pop(key, None)
            each.update(or_null(named[shape]) if "anyOf" in each else named[shape])
