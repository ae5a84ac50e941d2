"""Fitted steps that turn raw samples into scaled tensors; each starts an encoder's chain."""
