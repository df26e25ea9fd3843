from risiti.testing.sandbox.sms.gateways import SmsGateways

__all__ = ["SmsGateways"]
