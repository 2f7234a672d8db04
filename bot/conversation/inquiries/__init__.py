"""Answers what people ask in their own words: about one run, about a set of runs, or for something to be done."""
