"""The one way in: files, the recorder and replays add calls, and transcripts are derived from them."""
