"""One module per group of resources."""
