"""Writes `sample_transcripts/`: scripted runs of an imaginary shop's support agent. No model is involved."""
