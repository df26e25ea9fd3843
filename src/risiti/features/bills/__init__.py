"""M-Pesa Bill Manager: an order, sent to its payer as an invoice by SMS."""
