"""Watch a model in production: the rule behind a prediction, drift from training, and the changes between models."""
