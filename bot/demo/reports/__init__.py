"""The `report` task: six documents and a candidate in, three approved files out."""
