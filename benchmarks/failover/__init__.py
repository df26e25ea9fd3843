"""Fails over the cluster of deploy/patroni/ under load, and counts the money afterwards. It needs root, on Linux.

Three machines are namespaces on this one, set up by the recipe's own scripts. Two nodes take M-Pesa confirmations and
send payouts by B2C v1, which pays a repeat. The time without service is the longest gap between two acknowledged
confirmations, from a fault until the cluster is whole again.
"""
