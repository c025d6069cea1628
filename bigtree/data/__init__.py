"""Where rows come from: files, their common schema, and the roles of their columns."""
