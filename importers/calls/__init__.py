"""Model calls that each repeat their history, and the conversations that they add up to."""
