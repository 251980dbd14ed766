"""Norms, clipping, token weighting and update states. Imports torch only."""
