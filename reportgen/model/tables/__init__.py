"""Every table, declared once: `digested` for a rank, `assembled` for the job, and the `results` that are saved."""
