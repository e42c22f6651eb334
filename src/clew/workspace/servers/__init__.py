"""The MCP and language servers that the user has configured."""
