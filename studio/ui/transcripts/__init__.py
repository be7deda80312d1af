"""Parts of the Transcripts page."""
