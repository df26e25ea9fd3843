from risiti.sandbox.sms.gateways import SmsGateways

__all__ = ["SmsGateways"]
