"""Statement import. A file is read and checked whole, and only then do its rows go to the books."""
