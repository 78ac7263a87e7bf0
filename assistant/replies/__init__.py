"""Renders a turn's outcome codes as text, from the database, for the page, the API and MCP."""
