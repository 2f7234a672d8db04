"""Backups, retention and exports of the records."""
