"""Reports and statements, and the pages that the report and the dashboard share."""
