"""The whole job of training, and what surrounds it."""
