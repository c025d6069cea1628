"""The pilot: trees that are grown on a sample, to choose the settings that theory cannot.

`sample.py` draws the rows, `trials.py` grows and scores trees on them, `choice.py` picks the settings, and `run.py`
puts these together.
"""
