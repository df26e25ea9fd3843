"""A bank account for each customer, kept by a provider. The books credit its deposits."""
