"""The views of a sweep's report: a table, CSV, JSON and a page."""
