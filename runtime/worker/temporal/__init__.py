"""Dispatch by Temporal, for several machines. The journal stays the only truth: Temporal is told run ids alone."""
