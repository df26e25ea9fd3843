"""The corrections that the console offers. `pages/corrections.py` gives each the same form and confirmation page."""
