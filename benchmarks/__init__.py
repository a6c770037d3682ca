"""The commands behind the figures of the manual. Run them from the root of a clone."""
