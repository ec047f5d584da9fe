"""Models that were made elsewhere, and scores that were made at a partner's."""
