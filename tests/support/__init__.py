"""What tests share. `conftest.py` turns it into fixtures."""
