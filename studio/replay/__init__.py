"""Edits what a model saw, and sends it again.

The way of an edit: `plan` writes the two requests; `design` prices them as a proposal for the user to agree to;
`experiments` saves that; `jobs` plays each sample through `loop`, whose `calls` pass the `budget` on their way to
`clients`; and `results` adds the samples up. No step after the proposal changes a request.
"""
