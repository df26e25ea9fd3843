"""Simulators that speak each provider's wire protocol on loopback.

They share no code with `risiti.rails`, so that each checks the other.
"""
