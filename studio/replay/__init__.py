"""Edits what a model saw, and sends it again.

The way of an edit: `planning` writes the two requests; `experiments.proposals` prices them for the user to agree to;
`experiments.experiments` saves that; `experiments.sending` has a job play each sample through `playback.loop`, which
ends with `playback.scoring`; and `experiments.results` adds the samples up.
No step after the proposal changes a request.
"""
