"""What rails share for reading statements. Importing one, and booking its rows, is the work of reconciliation."""
