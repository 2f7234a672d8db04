"""Every change of state of a run, an action, a review or a resource. No other code makes one."""
