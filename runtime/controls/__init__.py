"""What people and programs do to runs. Each is one transaction, and enforces its own permissions."""
