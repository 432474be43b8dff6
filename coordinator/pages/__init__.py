"""The pages that the dashboard and the report share."""
