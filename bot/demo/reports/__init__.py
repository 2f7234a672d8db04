"""The `report` task, which turns six documents and a candidate into three approved files."""
