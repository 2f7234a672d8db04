"""All that a guest can do. Nothing here may word a run but through its `GuestView`."""
