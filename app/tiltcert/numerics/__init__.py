"""Arrays, and the small numeric kernels that statistics and surrogates share."""
