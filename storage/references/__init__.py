"""What users made of a transcript, when its steps move."""
