"""Intake, kernels, verdicts and reports."""
