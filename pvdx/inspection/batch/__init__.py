"""A whole survey: listing its files, keeping finished work, correcting and ranking."""
