"""Opens, analyses, verifies and deletes the stored transcripts."""

from studio.library.library import Library, Opened, batched

__all__ = ["Library", "Opened", "batched"]
