"""The script's end of reporting: what `handrail exec` and `handrail report` do."""
