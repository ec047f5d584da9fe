"""Turn a report's text into labels, after Zhu et al.: cut it into segments, and label each."""
