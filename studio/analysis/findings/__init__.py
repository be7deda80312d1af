"""Rules that point at what is wrong with the interface that a model was given."""
