"""How long a run has left. `stopwatch.py` takes the times, and `estimate.py` reads them."""
