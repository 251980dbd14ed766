"""What a pretraining run needs apart from its loop: settings, text, tokens, models, checkpoints."""
