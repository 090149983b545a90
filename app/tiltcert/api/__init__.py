"""HTTP: thin routes over studies, design problems and the store."""
