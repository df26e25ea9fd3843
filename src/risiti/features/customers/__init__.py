"""The people who pay, and their credit."""
