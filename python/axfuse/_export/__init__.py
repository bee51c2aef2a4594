"""`axfuse.export` and `axfuse.load`."""
