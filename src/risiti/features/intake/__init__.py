"""Where every provider's webhook comes in, whether it is about a payment, a payout or a look-up."""
