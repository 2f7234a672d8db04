"""Dispatch by Temporal, for several machines. The database stays the only truth, and Temporal sees only run ids."""
