"""What each kind of call does when its result is not on record."""
