"""The MCP server: the assistant's tools, for a customer's own AI app."""
