"""The editor, and the panels that send a replay and show what came back."""
