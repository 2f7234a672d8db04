"""Looking after the records: backups, retention and exports."""
