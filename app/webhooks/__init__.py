"""Webhooks by the Standard Webhooks specification, sent from an outbox table."""
