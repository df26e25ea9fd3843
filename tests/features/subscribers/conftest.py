from tests.features.subscriptions.conftest import isp

__all__ = ["isp"]
