"""Sending events to the merchant's endpoints."""
