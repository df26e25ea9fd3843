"""Collecting money: starting payments, hearing from providers, and asking them when they are silent."""
