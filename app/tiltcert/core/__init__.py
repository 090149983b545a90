"""What every layer needs: errors, limits, settings, paths, and safe handling of uploads."""
