"""Files, locks, logs, threads and processor cores."""
