"""The ways out for a message: wire out and an `Outcome` back, with no database."""

from risiti.features.messages.gateways import international, kenya, nigeria
from risiti.features.messages.gateways.gateway import Gateway
from risiti.features.messages.gateways.smtp import Smtp

GATEWAYS: dict[str, type[Gateway]] = {
    "advanta": kenya.Advanta,
    "africastalking": international.AfricasTalking,
    "blessedtexts": kenya.BlessedTexts,
    "bulksmsnigeria": nigeria.BulkSmsNigeria,
    "celcom": kenya.Celcom,
    "hostpinnacle": kenya.HostPinnacle,
    "infobip": international.Infobip,
    "mobilesasa": kenya.MobileSasa,
    "smtp": Smtp,
    "talksasa": kenya.TalkSasa,
    "termii": nigeria.Termii,
    "textsms": kenya.TextSms,
    "twilio": international.Twilio,
}
