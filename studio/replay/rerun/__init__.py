"""Runs the user's own agent again, from any decision of a recording, to its own verdict.

`reruns` saves what a `proposal` describes, and has a job play each `sample`. While the command runs, its `calls` are
answered from the `recording` up to the fork, and then go to the model with the `wire_edits`. `results` adds the samples
up, and `bisecting` chooses where they start. A rerun is stored as an experiment, with more in its `records`.
"""
