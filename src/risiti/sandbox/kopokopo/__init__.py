from risiti.sandbox.kopokopo.simulator import KopoKopo

__all__ = ["KopoKopo"]
