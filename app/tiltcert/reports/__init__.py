"""A finished certificate as words, plots and a page. Nothing here knows HTTP, studies or the store."""
