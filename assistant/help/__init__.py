"""The shop's help articles: their text, their search and their admin."""
