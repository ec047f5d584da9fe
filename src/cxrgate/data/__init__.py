"""The core's data: tables, users' sheets, identity, cohorts, predictions and test sets."""
